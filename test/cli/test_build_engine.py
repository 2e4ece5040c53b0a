import shutil

from trt_frontend.cli.main import main


def build(*words):
    return main(["build-engine", *map(str, words)])


def test_the_output_cannot_replace_the_model(patch_model, tmp_path, capsys):
    model = shutil.copy(patch_model, tmp_path)
    assert build("--model", model, "-o", model) == 1
    assert "would overwrite or alter --model" in capsys.readouterr().err
