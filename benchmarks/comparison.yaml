# The comparison of methods in docs/method.md.
models:
  - name: SmolLM2-360M
    model_args: {pretrained: HuggingFaceTB/SmolLM2-360M-Instruct, dtype: bfloat16, batch_size: 250}
presets: [listed, planned, entropy_gate, g2, base, logic, diverse, top_k, top_p, min_p, top_n_sigma]
datasets: [analobench]
limit: 50
metadata: {judge: none}
