# Two small models on our own sentences: two cores, no key, no dataset download.
models:
  - name: SmolLM2-360M
    model: analogy-hf
    model_args: {pretrained: HuggingFaceTB/SmolLM2-360M-Instruct}
    presets: [base, diverse, top_k]
  - name: SmolLM2-1.7B
    model: analogy-hf
    model_args: {pretrained: HuggingFaceTB/SmolLM2-1.7B-Instruct}
presets: [base, diverse]
datasets: [starter]
limit: 6
