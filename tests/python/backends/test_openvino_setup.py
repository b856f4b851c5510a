"""Finding OpenVINO and its devices, and what is said when one is missing."""

import shutil
import subprocess

import pytest

from support.openvino_models import OFFLOADED, PACKAGE, import_openvino, padded_convolutions

# It passes for the library just long enough to be found too old, which shows that it was the one loaded.
OLD_LIBRARY = """
int ov_get_openvino_version(const char** version) { version[0] = "2022.3.0-1"; return 0; }
void ov_version_free(void* version) { (void)version; }
"""
TOO_OLD = "expected OpenVINO 2025.0 or later, found 2022.3.0"
ON_NPU = (*OFFLOADED[2:], "--backend", "openvino:NPU")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    sketch, y = padded_convolutions()
    return sketch.save(tmp_path_factory.mktemp("model"), y)


@pytest.fixture(scope="module")
def install_old_library(tmp_path_factory):
    built = tmp_path_factory.mktemp("old") / "libopenvino_c.so.2230"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", built], input=OLD_LIBRARY, text=True, check=True
    )

    def install(prefix):
        folder = prefix / "lib/python3.12/site-packages/openvino/libs"
        folder.mkdir(parents=True)
        (prefix / "bin").mkdir()
        (prefix / "bin/python3").touch()
        shutil.copy(built, folder)
        return folder

    return install


@pytest.fixture(scope="module")
def lone_program(requant_bin, tmp_path_factory):
    """A copy of the command, away from the project's own environment."""
    return shutil.copy(requant_bin, tmp_path_factory.mktemp("program"))


def load(program, model, *flags, cwd=None, **variables):
    """What the command says on standard error, with no other environment variables than these."""
    command = [program, "bench", model, "--runs", "1", "--backend", "openvino", *flags]
    environment = {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    ).stderr


@pytest.mark.parametrize(
    "variable", ["REQUANT_OPENVINO_LIBRARY", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PATH"]
)
def test_the_environment_leads_to_the_library(lone_program, model, install_old_library, tmp_path, variable):
    libraries = install_old_library(tmp_path)
    value = {"LD_LIBRARY_PATH": libraries, "PATH": tmp_path / "bin"}.get(variable, tmp_path)
    message = load(lone_program, model, **{variable: value})
    assert TOO_OLD in message
    assert "pip install --upgrade openvino" in message


def test_a_shim_of_pyenv_leads_to_its_latest_version(lone_program, model, install_old_library, tmp_path):
    for version in ("3.9.18", "3.12.1", "3.10.4"):
        install_old_library(tmp_path / "versions" / version)
    (tmp_path / "shims").mkdir()
    (tmp_path / "shims/python3").touch()
    message = load(lone_program, model, PATH=tmp_path / "shims")
    assert TOO_OLD in message
    assert "versions/3.12.1/" in message


def test_the_option_comes_before_the_environment(lone_program, model, install_old_library, tmp_path):
    libraries = install_old_library(tmp_path)
    assert (
        load(lone_program, model, "--option", f"library={PACKAGE}", REQUANT_OPENVINO_LIBRARY=libraries) == ""
    )


@pytest.mark.parametrize(
    ("program", "prefix"),
    [("build/bin", ".venv"), ("bin", "."), ("lib/python3.12/site-packages/requant", ".")],
)
def test_the_library_is_found_where_requant_is_installed(
    lone_program, model, install_old_library, tmp_path, program, prefix
):
    install_old_library(tmp_path / prefix)
    (tmp_path / program).mkdir(parents=True, exist_ok=True)
    (tmp_path / program / "requant").hardlink_to(lone_program)
    assert TOO_OLD in load(tmp_path / program / "requant", model)


def test_nothing_is_loaded_from_beside_a_downloaded_model(lone_program, model, install_old_library, tmp_path):
    libraries = install_old_library(tmp_path / ".venv")
    shutil.copytree(libraries, tmp_path, dirs_exist_ok=True)
    shutil.copy(model, tmp_path)
    message = load(
        lone_program, model.name, cwd=tmp_path, PATH=".venv/bin:.:", VIRTUAL_ENV=".venv", LD_LIBRARY_PATH=":."
    )
    assert TOO_OLD not in message
    if not message:
        pytest.skip("OpenVINO is installed for the whole system, so it cannot go missing")
    assert "pip install openvino" in message
    assert f"'{tmp_path / '.venv'}' has it, but is not active" in message


def test_a_chosen_place_without_the_library_is_an_error(lone_program, model, tmp_path):
    assert "found neither" in load(lone_program, model, "--option", f"library={tmp_path}")
    assert "could not load it" in load(lone_program, model, "--option", f"library={model}")


@pytest.fixture(scope="module")
def no_npu():
    if "NPU" in import_openvino().Core().available_devices:
        pytest.skip("this machine has an NPU")


def test_a_missing_device_is_an_error_and_not_a_run_on_the_cpu(requant_cli, model, no_npu):
    done = requant_cli("bench", model, *ON_NPU)
    assert (done.returncode, done.stdout) == (1, "")
    assert "expected the OpenVINO device NPU, found only CPU" in done.stderr
    assert "--option platform=" in done.stderr


def test_a_platform_is_only_for_the_npu(requant_cli, model):
    done = requant_cli("inspect", model, *OFFLOADED, "--option", "platform=4000")
    assert done.returncode == 1
    assert "openvino:NPU" in done.stderr


def test_a_model_is_compiled_for_an_npu_that_is_not_there(requant_cli, model, tmp_path, no_npu):
    flags = *ON_NPU, "--option", "platform=4000", "--option", f"export={tmp_path}"
    done = requant_cli("inspect", model, *flags)
    if not any(PACKAGE.glob("libs/libopenvino_intel_npu_compiler*")):
        assert done.returncode == 1
        assert "has no NPU compiler" in done.stderr
        pytest.skip("this OpenVINO package has no NPU compiler")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "region_0.blob").stat().st_size > 0
    assert "has none to run it on" in requant_cli("bench", model, *flags).stderr
