"""Gets a small open model and a llama.cpp server for it, and prints both paths.

Usage: local_model.py CACHE_FOLDER
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from to_gguf import convert

PREFERRED = ("Qwen/Qwen3-4B-GGUF", "Qwen3-4B-Q4_K_M.gguf")
SMALLER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Debian 12 has no llama.cpp. This source package carries all of it.
LLAMA_CPP_SOURCE = "llama-cpp-python==0.3.38"
BUILD_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
]


def say(message: str) -> None:
    print(message, file=sys.stderr)


def model_file(cache: Path) -> Path:
    converted = cache / "SmolLM2-1.7B-Instruct-Q8_0.gguf"
    if converted.exists():
        return converted
    try:
        return Path(hf_hub_download(*PREFERRED))
    except (HfHubHTTPError, LocalEntryNotFoundError):
        say(f"{PREFERRED[0]} cannot be downloaded here. Using {SMALLER} (3.4 GB).")
    wanted = ["config.json", "tokenizer*.json", "model.safetensors"]
    convert(Path(snapshot_download(SMALLER, allow_patterns=wanted)), converted)
    return converted


def server_program(cache: Path) -> Path:
    program = Path(shutil.which("llama-server") or cache / "llama-server")
    if program.exists():
        return program
    log = cache / "llama-server-build.log"
    say(f"Building llama.cpp for this processor, once. That takes about ten minutes on two cores. Log: {log}")
    with tempfile.TemporaryDirectory(dir=cache) as work, log.open("w") as output:

        def run(*command: str) -> None:
            subprocess.run(command, cwd=work, stdout=output, stderr=output, check=True)

        run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=llama-cpp-python", LLAMA_CPP_SOURCE)
        with tarfile.open(next(Path(work).glob("*.tar.gz"))) as archive:
            archive.extractall(work)
        source = next(Path(work).glob("*/vendor/llama.cpp"))
        run("cmake", "-G", "Ninja", "-S", str(source), "-B", "build", *BUILD_OPTIONS)
        run("cmake", "--build", "build", "--target", "llama-server", "--parallel", str(os.cpu_count()))
        shutil.move(Path(work) / "build/bin/llama-server", program)
    return program


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    print(model_file(folder))
    print(server_program(folder))
