import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from mtlbook import InputError
from mtlbook.datasets import read_labels, read_outputs

LOGITS = np.array([[2.0, 0.5, -1], [0, 3, 1], [1, 1, 4], [0, 0, 0]])
LOG_PROBS = log_softmax(LOGITS, axis=1)
FORMS = {"logits": LOGITS, "log-probabilities": LOG_PROBS, "probabilities": np.exp(LOG_PROBS)}
CLASSES = ["red", "blue", "green"]


@pytest.fixture
def save(tmp_path):
    def npz(**arrays):
        np.savez(tmp_path / "outputs.npz", **arrays)
        return tmp_path / "outputs.npz"

    return npz


@pytest.mark.parametrize("kind", FORMS)
def test_every_form_gives_the_same_answer(kind, save, write):
    ids, names = ["007", "7", "a", "b"], ["red", "Blue", "green", ""]
    table = pd.DataFrame(FORMS[kind], columns=[f"c:{name}" for name in CLASSES])
    for make in (
        lambda: save(c=FORMS[kind], c_labels=[0, 1, 2, -1], c_classes=CLASSES, ids=ids),
        lambda: save(
            c=FORMS[kind], c_labels=[[0.0], [1], [2], [np.nan]], c_classes=CLASSES, ids=ids
        ),
        lambda: save(c=FORMS[kind].astype(np.float32), c_labels=names, c_classes=CLASSES, ids=ids),
        lambda: write(table.assign(c=names, id=ids)),
        lambda: write(table.assign(c=names, id=ids).to_csv(sep=";", decimal=",")),
    ):
        outputs = read_outputs(make(), ["c"], kind)
        np.testing.assert_allclose(outputs.log_probs[0], LOG_PROBS, atol=1e-6)
        assert outputs.labels.tolist() == [[0], [1], [2], [-1]]
        assert (outputs.classes, outputs.ids) == ((tuple(CLASSES),), ids)


def test_classes_are_matched_by_name(save):
    path = save(c=LOGITS, c_labels=[0, 1, 2, -1], c_classes=CLASSES)
    outputs = read_outputs(path, ["c"], "logits", [sorted(CLASSES)])
    np.testing.assert_allclose(outputs.log_probs[0], LOG_PROBS[:, [1, 2, 0]])
    assert outputs.labels[:, 0].tolist() == [2, 0, 1, -1]
    assert np.array_equal(read_labels(path, ["c"], outputs.classes), outputs.labels)
    with pytest.raises(InputError, match="same classes"):
        read_outputs(path, ["c"], "logits", [["red", "blue", "pink"]])


def test_numbered_classes_are_names_not_positions(save):
    path = save(c=LOGITS, c_labels=[-1, 1, 2, 2], c_classes=[-1, 1, 2])
    assert read_outputs(path, ["c"], "logits").labels[:, 0].tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize(("no", "yes"), [("No", "Yes"), ("false", "true"), ("0", "1")])
@pytest.mark.parametrize("step", [1, -1])
def test_a_true_label_means_yes_in_either_order(no, yes, step, save):
    path = save(c=np.eye(2), c_labels=[False, True], c_classes=[no, yes][::step])
    outputs = read_outputs(path, ["c"], "logits", [[no, yes]])
    assert outputs.labels[:, 0].tolist() == [0, 1]


def test_outputs_alone(save):
    outputs = read_outputs(save(a=LOGITS, b=LOGITS[:, :2]), ["b", "a"], "logits")
    assert outputs.classes == (("0", "1"), ("0", "1", "2"))
    assert outputs.labels.tolist() == [[-1, -1]] * 4
    assert outputs.ids == ["1", "2", "3", "4"]


def test_extreme_outputs_stay_finite_and_right(save):
    gap = read_outputs(save(c=np.float32([[200, 0], [0, 1e4]])), ["c"], "logits").log_probs[0]
    assert gap.tolist() == [[0, -200], [-1e4, 0]]
    zero = read_outputs(save(c=[[1, 0, 1e-300]]), ["c"], "probabilities").log_probs[0][0]
    assert -np.inf < zero[1] < zero[2] < zero[0] == 0


@pytest.mark.parametrize(
    ("arrays", "kind", "message"),
    [
        ({"c": [[0, 1], [np.nan, 1]]}, "logits", "'c', index 1: an output is NaN"),
        ({"c": [[0, np.inf]]}, "logits", "infinite"),
        ({"c": [[0, 0]]}, "probabilities", "probability 0"),
        ({"c": LOGITS}, "probabilities", "negative"),
        ({"c": LOGITS}, "log-probabilities", "sum to 1"),
        ({"c": LOGITS}, "logit", "Did you mean 'logits'"),
        ({"c": LOGITS, "c_labels": [0, 1]}, "logits", "'c' has 4, 'c_labels' has 2"),
        ({"c": LOGITS, "c_labels": [1, 2, 3, 3]}, "logits", "label '3'"),
        ({"c": LOGITS, "c_labels": np.eye(4, 3)}, "logits", r"shape \(examples,\)"),
        ({"c": LOGITS.T, "c_classes": CLASSES}, "logits", r"3 classes.*\(3, 4\)"),
        ({"c": LOGITS, "c_classes": list("aab")}, "logits", "different classes"),
        ({"c": LOGITS[:, 0]}, "logits", "stack the columns"),
        ({"C": LOGITS}, "logits", "no array 'c'"),
        ({"c": LOGITS, "ids": np.array([{}] * 4)}, "logits", "'ids.npy'.*never unpickled"),
    ],
)
def test_refusals(arrays, kind, message, save):
    with pytest.raises(InputError, match=message):
        read_outputs(save(**arrays), ["c"], kind)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", "cut short", "Cannot read"),
        ("a.pt", "", "numpy.savez"),
        ("a.csv", "c,c_yes\nyes,1\n", "c:CLASS"),
        ("a.csv", "c,c:yes,c:no\nyes,1,0\n1,1,0\n", "row 3, column 'c': '1' is none"),
        ("a.csv", "c:yes,c:no\n1,0\n1,\n", "row 3: an output is NaN or blank"),
    ],
)
def test_bad_files(name, content, message, write):
    with pytest.raises(InputError, match=message):
        read_outputs(write(content, name), ["c"], "logits")


def test_training_labels_from_a_table(write):
    path = write("b,a\n1.0, Yes\n0,\n")
    assert read_labels(path, ["a", "b"], [["yes", "no"], ["0", "1"]]).tolist() == [[0, 1], [-1, 0]]
    with pytest.raises(InputError, match="row 2, column 'a'"):
        read_labels(path, ["a"], [["x", "y"]])


@pytest.mark.parametrize("classes", [{}, {"c_classes": ["no", "yes"]}])
def test_labels_of_minus_and_plus_one_are_not_taken_for_missing(save, write, classes):
    with pytest.raises(InputError, match=r"-1 and \+1"):
        read_outputs(save(c=[[0, 2]] * 10, c_labels=[-1, 1] * 5, **classes), ["c"], "logits")
    with pytest.raises(InputError, match=r"-1 and \+1"):
        read_labels(write("c\n-1\n+1\n"), ["c"], [["0", "1"]])


def test_numbers_that_fit_as_names_and_as_positions_are_names_with_a_warning(save):
    names, scores = np.array(sorted(map(str, range(12)))), 9 * np.eye(12)
    found = read_outputs(save(c=scores, c_labels=range(12), c_classes=names), ["c"], "logits")
    assert names[found.labels[:, 0]].tolist() == [*map(str, range(12))]
    assert "names or positions" in " ".join(found.notes)
    for labels, classes in [(names, names), (range(12), sorted(map(str, range(1, 13))))]:
        found = read_outputs(save(c=scores, c_labels=labels, c_classes=classes), ["c"], "logits")
        assert found.labels[:, 0].tolist() == [*range(12)] and not found.notes


def test_probabilities_are_not_taken_for_logits(save):
    with pytest.raises(InputError, match="Set kind to probabilities"):
        read_outputs(save(c=np.exp(LOG_PROBS).repeat(5, axis=0)), ["c"], "logits")


@pytest.mark.parametrize("delimiter", [",", " "])
def test_what_savetxt_writes_is_read(tmp_path, delimiter):
    header = delimiter.join(["c", "c:0", "c:1", "c:2"])
    np.savetxt(tmp_path / "o.csv", np.c_[[0, 1, 2, -1], LOGITS], delimiter=delimiter, header=header)
    found = read_outputs(tmp_path / "o.csv", ["c"], "logits")
    np.testing.assert_allclose(found.log_probs[0], LOG_PROBS)
    assert found.labels[:, 0].tolist() == [0, 1, 2, -1]


def test_an_assumed_order_of_classes_is_named_unless_it_is_sorted(save):
    assert (
        "taken as 'red', 'blue'"
        in read_outputs(save(c=LOGITS), ["c"], "logits", [CLASSES]).notes[0]
    )
    for classes in sorted(CLASSES), ["8", "9", "10"]:
        assert not read_outputs(save(c=LOGITS), ["c"], "logits", [classes]).notes


def test_one_column_of_probabilities_gets_its_cure(write):
    with pytest.raises(InputError, match="Add the other class's column"):
        read_outputs(write("c,c:yes\nyes,0.9\nno,0.2\n"), ["c"], "probabilities")


def test_read_labels_logs_that_numbers_could_be_positions(save, caplog):
    assert read_labels(save(c_labels=[0, 1, 1]), ["c"], [["1", "0"]]).ravel().tolist() == [1, 0, 0]
    assert "names or positions" in caplog.text
