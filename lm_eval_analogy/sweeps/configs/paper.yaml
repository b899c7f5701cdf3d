# Every experiment of arXiv 2608.03233. Set OPENROUTER_API_KEY.
# The open models run in their checkpoints' bfloat16: the paper's float16 overflows on Gemma-2.
models:
  - name: Llama-3.1-8B
    model: analogy-hf
    model_args: {pretrained: meta-llama/Llama-3.1-8B-Instruct}
  - name: Gemma-2-9B
    model: analogy-hf
    model_args: {pretrained: google/gemma-2-9b-it}
  - name: Phi-4-mini
    model: analogy-hf
    model_args: {pretrained: microsoft/Phi-4-mini-instruct}
  - name: Mistral-7B
    model: analogy-hf
    model_args: {pretrained: mistralai/Mistral-7B-Instruct-v0.3}
  - name: Qwen3-8B
    model: analogy-hf
    model_args: {pretrained: Qwen/Qwen3-8B}
  - name: Claude-Sonnet-4.5
    retired: Anthropic ended it on 2026-11-30.
    model: analogy-api
    model_args: {model: anthropic/claude-sonnet-4.5, base_url: "https://openrouter.ai/api/v1"}
    presets: [base, logic, diverse]
  - name: GPT-5.2
    model: analogy-api
    model_args: {model: openai/gpt-5.2, base_url: "https://openrouter.ai/api/v1"}
    presets: [base, logic, diverse]
  - name: Gemini-2.5-Pro
    retired: Google routes its requests to newer models.
    model: analogy-api
    model_args: {model: google/gemini-2.5-pro, base_url: "https://openrouter.ai/api/v1"}
    presets: [base, logic, diverse]
  - name: Gemini-3.1-Pro
    model: analogy-api
    model_args: {model: google/gemini-3.1-pro-preview, base_url: "https://openrouter.ai/api/v1"}
    presets: [base, logic, diverse]
  - name: Grok-4.5
    model: analogy-api
    model_args: {model: x-ai/grok-4.5, base_url: "https://openrouter.ai/api/v1"}
    presets: [base, logic, diverse]
presets: [base, logic, diverse, top_k, top_p, min_p, top_n_sigma, g2, entropy_gate]
datasets: [analobench, ma, munch]
loop_depths: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
memorization: true
mauve: true
needs_judge: true
# The paper sampled with transformers' defaults: each model's generation config, and else a top-k of 50.
metadata: {model_defaults: true}
