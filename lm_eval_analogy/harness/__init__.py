"""All that knows lm-eval's code. A new release of lm-eval should touch this folder alone."""
