"""timm's fine-tuning, as its training guide has it. It prints each epoch's seconds and accuracy.

    build/speed/peers/bin/python benchmarks/training/timm_recipe.py SET [MODEL] [EPOCHS]

SET has train/ and test/ in it. The seconds count from the start of the process, and leave out the
scoring of earlier epochs.
"""

import os
import sys
import time

STARTED = time.monotonic()


def main(folder: str, name: str = "resnet18.a1_in1k", epochs: str = "10") -> None:
    import timm
    import timm.optim
    import timm.scheduler
    import torch

    train, test = (timm.data.create_dataset("", folder, split) for split in ("train", "test"))
    model = timm.create_model(name, pretrained=True, num_classes=len(train.reader.class_to_idx))
    model = model.to(memory_format=torch.channels_last)
    view = timm.data.resolve_data_config({}, model=model)
    view |= {"use_prefetcher": False, "num_workers": 1, "device": torch.device("cpu")}
    batches = timm.data.create_loader(train, batch_size=32, is_training=True, **view)
    held_out = timm.data.create_loader(test, batch_size=32, **view)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    optimizer = timm.optim.create_optimizer_v2(model, "adamw", lr=1e-3, weight_decay=0.05)
    schedule = timm.scheduler.CosineLRScheduler(optimizer, int(epochs))
    scoring = 0.0
    for epoch in range(int(epochs)):
        model.train()
        schedule.step(epoch)
        for images, labels in batches:
            logits = model(images.contiguous(memory_format=torch.channels_last))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1).backward()
            optimizer.step()
        model.eval()
        before = time.monotonic()
        with torch.inference_mode():
            right = sum(int((model(x).argmax(1) == y).sum()) for x, y in held_out)
        print(f"{epoch + 1}: {time.monotonic() - STARTED - scoring:.0f} s, {right / len(test):.3f}")
        scoring += time.monotonic() - before


if __name__ == "__main__":
    main(*sys.argv[1:])
