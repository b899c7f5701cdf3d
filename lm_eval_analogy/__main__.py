from lm_eval_analogy.cli import main

raise SystemExit(main())
