# Two small models on our own sentences: two cores, no key, no dataset download.
models:
  - name: SmolLM2-135M
    model: analogy-hf
    model_args: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct}
  - name: SmolLM2-360M
    model: analogy-hf
    model_args: {pretrained: HuggingFaceTB/SmolLM2-360M-Instruct}
presets: [base, logic, diverse, min_p]
datasets: [starter]
limit: 12
