"""Fine-tunes a causal language model with LoRA: with flash-attn on a GPU, else on the CPU."""

import argparse
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

CONTEXT, BATCH = 64, 8


def load_model(name: "str | None", **options: Any) -> tuple[Any, Any]:
    if name:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, **options)
        return model, transformers.AutoTokenizer.from_pretrained(name)
    tokenizer = transformers.ByT5Tokenizer()
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    return transformers.AutoModelForCausalLM.from_config(config, **options), tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a name or folder (default: a tiny, untrained Llama)")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_name("sample.txt"))
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--out", default="adapter")
    args = parser.parse_args()

    torch.manual_seed(0)
    gpu = torch.cuda.is_available()
    options = {"attn_implementation": "flash_attention_2", "dtype": torch.bfloat16} if gpu else {}
    model, tokenizer = load_model(args.model, **options)
    lora = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear")
    model = peft.get_peft_model(model, lora).to("cuda" if gpu else "cpu").train()
    tokens = torch.tensor(tokenizer(args.text.read_text("utf-8")).input_ids, device=model.device)
    if len(tokens) < CONTEXT:
        sys.exit(f"{args.text} has fewer than {CONTEXT} tokens")
    windows = tokens.unfold(0, CONTEXT, 1)

    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=3e-4 if args.model else 1e-2)
    for step in range(1, args.steps + 1):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.3f}")
    model.save_pretrained(args.out, save_embedding_layers=False)
