"""Files in KernelBench's form."""

from pathlib import Path
from types import ModuleType

import pytest
from commands import draw, fuzz, npufuzz, write
from export_support import export, fixed, run_tests

from fuzzer.libraries.kernelbench.target import targets_in

SOURCE = (Path(__file__).with_name("subjects") / "linear_model.py").read_text()
MODELS = """
class Model(torch.nn.Module):
    def __init__(self, *sizes):
        super().__init__()
        self.layer = {layer}
    def forward(self, *x):
        return {result}
class ModelNew(Model):
    pass
"""


def test_a_bug_that_needs_other_weights_is_found_shrunk_replayed_and_exported(tmp_path):
    file, corpus = write(tmp_path / "model.py", SOURCE, header=""), tmp_path / "corpus.db"
    finding = fuzz(file, corpus, cases=40).only("ModelNew")
    assert (finding["kind"], finding["blame"], finding["elements"]) == ("mismatch", "kernel", 3 * 130)
    assert npufuzz("replay", "--corpus", corpus).code == 1
    (exports := tmp_path / "exports").mkdir()
    text = export(finding["id"], corpus, exports / "test_bug.py")
    (exports / "test_fixed.py").write_text(fixed(text))
    said = run_tests(exports, "--npu-emulator")
    assert ("expected" in said["test_bug"], said["test_fixed"]) == (True, "")


def test_a_correct_one_passes_and_one_that_launches_no_kernel_is_not_tested(tmp_path):
    write(tmp_path / "right.py", fixed(SOURCE), header="")
    write(tmp_path / "idle.py", SOURCE + "\nModelNew = Model\n", header="")
    done = fuzz(tmp_path, tmp_path / "corpus.db", cases=60)
    assert (done.code, done.json["findings"]) == (2, [])
    assert {each["file"]: each["cases"] for each in done.json["targets"]} == {"right.py": 60, "idle.py": 0}
    assert "idle.py: target 'ModelNew': no case could be run: the launcher launched no Triton kernel" in done.err


def cases_of(tmp_path, layer, result, rest):
    module = ModuleType("model")
    module.__file__ = str(write(tmp_path / "model.py", MODELS.format(layer=layer, result=result) + rest))
    exec(Path(module.__file__).read_text(), vars(module))
    return draw(targets_in(module)["ModelNew"], 20)


def test_nameless_sizes_go_together_where_they_must_and_a_setting_stays(tmp_path):
    rest = "def get_inputs(): return [torch.randn(4, 3, 20)]\ndef get_init_inputs(): return [3, 32, 3]"
    cases = cases_of(tmp_path, "torch.nn.Conv1d(*sizes)", "self.layer(*x)", rest)
    assert all(case.inputs["init"][::2] == (case.inputs["x0"].shape[1], 3) for case in cases)
    assert min(len({case.inputs["init"][place] for case in cases}) for place in (0, 1)) > 3


def test_named_sizes_are_tied_where_the_model_needs_it_and_labels_stay_valid(tmp_path):
    rest = "rows, classes, width = 64, 64, 64\ndef get_init_inputs(): return []\n"
    rest += "def get_inputs(): return [torch.randn(rows, width), torch.randint(0, width, (classes,))]"
    cases = cases_of(tmp_path, "None", "torch.nn.functional.cross_entropy(*x)", rest)
    assert all(case.inputs["x1"].values.max() < case.inputs["x0"].shape[1] for case in cases)
    assert len({case.inputs["x0"].shape[0] - case.inputs["x0"].shape[1] for case in cases}) > 3


def test_a_size_that_the_code_reads_as_a_global_stays(tmp_path):
    rest = "rows, width = 8, 24\ndef get_init_inputs(): return []\ndef get_inputs(): return [torch.randn(rows, width)]"
    cases = cases_of(tmp_path, "None", "x[0] / width", rest)
    assert {case.inputs["x0"].shape[1] for case in cases} == {24}
    assert len({case.inputs["x0"].shape[0] for case in cases}) > 3


def test_equal_sizes_part_and_a_function_that_the_modules_never_call_fixes_none(tmp_path):
    rest = "rows = 32\ndef main(): return rows\ndef get_init_inputs(): return []\n"
    cases = cases_of(tmp_path, "None", "x[0].log()", rest + "def get_inputs(): return [torch.rand(rows, 32, 32) + 1]")
    assert any(len(set(case.inputs["x0"].shape)) == 3 for case in cases)
    assert all(case.inputs["x0"].values.min() >= 1 for case in cases)


@pytest.mark.parametrize(
    ("own", "is_drawn"),
    [
        ("self.w = torch.nn.Parameter(torch.nn.Linear(n, n, False).weight); self.one = torch.ones(1)", True),
        ("self.w = torch.nn.Parameter(torch.nn.Linear(n, n, False).weight.t().contiguous())", False),
        ("self.layer = torch.nn.Linear(n, n, False); self.copy = self.layer.weight.detach().t().clone()", False),
    ],
)
def test_weights_are_drawn_unless_the_new_module_keeps_them_in_another_form(tmp_path, own, is_drawn):
    rest = f"class ModelNew(torch.nn.Module):\n  def __init__(self, n):\n    super().__init__(); {own}\n"
    rest += "n = 16\ndef get_init_inputs(): return [n]\ndef get_inputs(): return [torch.randn(4, n)]"
    (case, *_) = cases_of(tmp_path, "torch.nn.Linear(*sizes, *sizes, False)", "self.layer(*x)", rest)
    assert ("w_layer_weight" in case.inputs) is is_drawn


def test_a_missing_part_is_named(tmp_path):
    with pytest.raises(Exception, match="but not get_inputs or get_init_inputs"):
        cases_of(tmp_path, "None", "x", "")
