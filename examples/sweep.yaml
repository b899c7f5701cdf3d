# In this folder: lm-eval-analogy sweep sweep.yaml
models:
  - name: SmolLM2-135M
    model_args: {pretrained: HuggingFaceTB/SmolLM2-135M-Instruct}
presets:
  - g2
  - {name: contrastive, gen_kwargs: {decoder: contrastive.Contrastive, decoder.strength: 0.5}}
  - {name: far_away, prompt: far_away.jinja}
  - {name: three_fields, prompt: three_fields.yaml}
datasets: [starter]
limit: 4
metadata: {k: 3, metrics: new_words.new_words}
