"""Export DINOv2 as a global-descriptor model: one RGB image from 0 to 1 in, one vector out.

pip install torch transformers onnx
python examples/export_dinov2.py dinov2.onnx
trt-frontend loops INPUT --global-model dinov2.onnx -o loops.csv
"""

import argparse

import torch
from transformers import AutoModel

OPSET = 17  # the newest that TensorRT 8.6 reads


class GlobalDescriptor(torch.nn.Module):
    """The class token beside the mean of the patch tokens, each of unit length."""

    def __init__(self, name: str, width: int, height: int) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(name, attn_implementation="eager")
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))
        # The size is fixed, so the graph need not hold the bicubic resizing of the positions.
        embeddings = self.network.embeddings
        with torch.no_grad():
            tokens = embeddings(torch.zeros(1, 3, height, width))
            positions = embeddings.interpolate_pos_encoding(tokens, height, width)
        embeddings.interpolate_pos_encoding = lambda *_: positions

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        tokens = self.network((image - self.mean) / self.deviation).last_hidden_state
        parts = tokens[:, 0], tokens[:, 1:].mean(dim=1)
        return torch.cat([torch.nn.functional.normalize(part, dim=1) for part in parts], dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output")
    parser.add_argument("--model", default="facebook/dinov2-small", help="A hub id or a folder.")
    parser.add_argument(
        "--size", type=int, nargs=2, default=(308, 224), help="Width and height, multiples of 14."
    )
    arguments = parser.parse_args()
    width, height = arguments.size
    torch.onnx.export(
        GlobalDescriptor(arguments.model, width, height).eval(),
        (torch.zeros(1, 3, height, width),),
        arguments.output,
        input_names=["image"],
        output_names=["descriptor"],
        opset_version=OPSET,
        dynamo=False,
    )
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
