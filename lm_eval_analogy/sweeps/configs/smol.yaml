# The paper's study on models that two cores can run, with the built-in judge. It takes hours, and resumes.
models:
  - name: SmolLM3-3B
    model_args: {pretrained: HuggingFaceTB/SmolLM3-3B, dtype: int8}
    loop_depths: []
    presets:
      - mapped
      - base
      - diverse
      - logic
      - top_k
      - {name: top_p, gen_kwargs: {temperature: 1.5, top_p: 0.9, top_k: 50}} # as the paper's library had it
      - min_p
      - top_n_sigma
      - g2
      - entropy_gate
      - listed
      - verbalized
      - planned
  - name: SmolLM2-1.7B
    model_args: {pretrained: HuggingFaceTB/SmolLM2-1.7B-Instruct, dtype: int8}
    loop_depths: []
  - name: SmolLM2-360M
    model_args: {pretrained: HuggingFaceTB/SmolLM2-360M-Instruct}
  - name: SmolLM2-135M
    model_args: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct}
    loop_depths: []
presets: [base, logic, diverse]
datasets: [analobench, ma, munch]
limit: 10
loop_depths: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
memorization: true
mauve: true
featurizer: openai-community/gpt2
needs_judge: true
