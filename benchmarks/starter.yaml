# The reference rows on our own sentences, where the README's first run lands.
models:
  - name: SmolLM3-3B
    model_args: {pretrained: HuggingFaceTB/SmolLM3-3B, dtype: int8}
    presets: [diverse, mapped]
  - name: SmolLM2-1.7B
    model_args: {pretrained: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: int8}
  - name: SmolLM2-360M
    model_args: {pretrained: HuggingFaceTB/SmolLM2-360M-Instruct}
  - name: SmolLM2-135M
    model_args: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct}
presets: [diverse]
datasets: [starter]
limit: 10
