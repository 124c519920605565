import numpy as np
import pytest
import torch

from mtlbook import InputError
from mtlbook.networks import Recipe, _training, make_network, train
from mtlbook.networks._batches import augment, centre_crop, in_groups
from mtlbook.networks._devices import choose_device

MLP = Recipe(width=32, learning_rate=0.02, csn_learning_rate=0.02, epochs=12, patience=2)
CONVNET = Recipe(preset="convnet", image_size=(12, 12), crop=(10, 10), flip=True, dropout=0.2)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def fit(data, architecture="stn", recipe=MLP, **options):
    network = make_network(
        architecture, data.n_classes, data.inputs, recipe, train_rows=data.split.train
    )
    return train(network, data.inputs, data.labels, data.split, recipe, **options)


def assert_same(first, second):
    assert (first.epoch, first.loss) == (second.epoch, second.loss)
    torch.testing.assert_close(first.weights, second.weights, rtol=0, atol=0)


def interrupted(monkeypatch, data, after, **options):
    """Train until `after` epochs have passed, saving after each."""
    epochs, train_epoch = iter(range(after)), _training.train_epoch
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(_training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(_training, "train_epoch", lambda *a: (next(epochs), train_epoch(*a)))
        fit(data, **options)


@pytest.mark.parametrize("architecture", ["stn", "csn", "joint-head"])
def test_one_run_equals_a_run_for_each_role(toy, architecture):
    both = fit(toy, architecture)
    assert both[1].epoch + MLP.patience < both[0].epoch, "one role must stop well before the other"
    for role in (0, 1):
        assert_same(both[role], fit(toy, architecture, roles=[role])[role])


def test_training_stops_after_patience_with_the_lowest_validation_loss(toy, monkeypatch):
    losses, infer = [], _training.infer

    def spy(*arguments):
        heads = infer(*arguments)
        losses.append(-heads[1][np.arange(50), toy.labels[toy.split.validation, 1]].mean().item())
        return heads

    monkeypatch.setattr(_training, "infer", spy)
    best = fit(toy, roles=[1])[1]
    assert best.loss == pytest.approx(min(losses))
    assert len(losses) == np.argmin(losses) + 1 + MLP.patience < MLP.epochs


def test_test_rows_do_not_influence_training(toy):
    before = fit(toy)
    toy.inputs[toy.split.test], toy.labels[toy.split.test] = 1e3, 0
    assert_same(before[0], fit(toy)[0])


@pytest.mark.parametrize("architecture", ["stn", "csn"])
def test_a_resumed_run_ends_with_the_same_weights(pictures, architecture, tmp_path, monkeypatch):
    options = {"architecture": architecture, "recipe": CONVNET.model_copy(update={"patience": 9})}
    unbroken, resumed = (
        make_network(architecture, (2, 3), pictures.inputs, CONVNET, seed=seed) for seed in (0, 1)
    )
    interrupted(monkeypatch, pictures, after=2, checkpoint=tmp_path / "state", **options)
    data = (pictures.inputs, pictures.labels, pictures.split, options["recipe"])
    expected, found = train(unbroken, *data), train(resumed, *data, checkpoint=tmp_path / "state")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
    for role in (0, 1):
        assert_same(found[role], expected[role])


@pytest.mark.parametrize("architecture", ["stn", "joint-head"])
def test_a_task_learns_while_the_other_has_no_label_in_any_batch(toy, architecture):
    toy.labels[toy.split.train, 1] = -1
    best = fit(toy, architecture)
    assert best[0].loss < 0.3
    assert np.isfinite(best[1].loss)


def test_divergence_is_an_error_and_not_a_result(toy):
    with pytest.raises(InputError, match="diverged"):
        fit(toy, recipe=Recipe(learning_rate=1e30))
    with pytest.raises(InputError, match="Lower csn_learning_rate"):
        fit(toy, "csn", Recipe(csn_learning_rate=1e30))


def test_cosine_schedule_is_torch_s():
    adam = torch.optim.Adam([torch.zeros(1)], lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 10, eta_min=1e-8)
    for epoch in range(10):
        assert _training.cosine_rate(0.1, 1e-8, epoch / 10) == pytest.approx(
            *schedule.get_last_lr()
        )
        adam.step()
        schedule.step()


def test_cross_stitch_units_learn_at_their_own_rate(toy):
    recipe = Recipe(csn_learning_rate=1e-8, stitch_learning_rate=0.05, epochs=1)
    start = make_network("csn", (2, 3), toy.inputs, recipe, train_rows=toy.split.train).state_dict()
    for name, weight in fit(toy, "csn", recipe)[0].weights.items():
        assert ((weight - start[name]).abs().max() > 0.01) == name.startswith("stitches")


def test_augmented_images_are_crops_or_mirrored_crops():
    images = torch.arange(40 * 3 * 12 * 12).view(40, 3, 12, 12)
    seen = set()
    for image, view in zip(images, augment(images, CONVNET, np.random.default_rng(0)), strict=True):
        (match,) = [
            (top, left, flipped)
            for top, left, flipped in np.ndindex(3, 3, 2)
            if torch.equal(view.flip(2) if flipped else view, image[:, top:, left:][:, :10, :10])
        ]
        seen.add(match)
    assert [set(values) for values in zip(*seen, strict=True)] == [{0, 1, 2}, {0, 1, 2}, {0, 1}]
    assert torch.equal(centre_crop(images, CONVNET), images[..., 1:11, 1:11])


def test_no_batch_is_a_lone_row():
    assert [len(group) for group in in_groups(np.arange(65), 64)] == [33, 32]


@pytest.mark.parametrize("architecture", ["stn", "csn", "joint-head"])
def test_an_epoch_stays_on_its_device(pictures, architecture):
    # The meta device refuses CPU operands and has no values to fetch, so it needs no GPU.
    network = make_network(architecture, (2, 3), pictures.inputs, CONVNET)
    _training.place(network, torch.device("meta"))
    adam = _training.make_optimiser(network, CONVNET)
    data = (pictures.inputs, pictures.labels, pictures.split.train)
    _training.train_epoch(network, adam, *data, CONVNET, np.random.default_rng(0))
    assert {state["exp_avg"].device.type for state in adam.state} == {"meta"}


@pytest.mark.parametrize("architecture", ["stn", "csn"])
def test_our_adam_takes_exactly_the_steps_of_torchs(pictures, architecture):
    ours, theirs = (make_network(architecture, (2, 3), pictures.inputs, CONVNET) for _ in "ab")
    for network in (ours, theirs):
        _training.place(network, torch.device("cpu"))
    adam = _training.make_optimiser(ours, CONVNET)
    parts = [theirs.columns, theirs.stitches] if architecture == "csn" else [theirs]
    groups = [{"params": p.parameters(), "lr": r} for p, r in zip(parts, adam.rates, strict=True)]
    judge = torch.optim.Adam(groups, weight_decay=CONVNET.weight_decay, fused=True)
    batch, labels = (torch.from_numpy(each[:16]) for each in (pictures.inputs, pictures.labels))
    for _ in range(3):
        judge.zero_grad()
        for network, optimiser in ((ours, adam), (theirs, judge)):
            network.loss(network(batch), labels).backward()
            optimiser.step()
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))


def test_the_device_is_chosen_or_refused_by_name(monkeypatch):
    with pytest.raises(InputError, match="cuda:99"):
        choose_device("cuda:99")
    with pytest.raises(InputError, match="'gpu'"):
        choose_device("gpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("MTLBOOK_DEVICE", "cpu")
    assert choose_device().type == "cpu"


def test_auto_passes_over_a_device_that_cannot_run(monkeypatch):
    def ones(size, device):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available")
        return torch.zeros(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    assert choose_device().type == "cpu"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_training_leaves_the_caller_s_generator_on_any_device(toy, device):
    draws = []
    for train_between in (False, True):
        torch.manual_seed(1)
        if train_between:
            fit(toy, device=device)
        draws.append(torch.rand(3, device=device).tolist())
    assert draws[0] == draws[1]


def test_a_damaged_checkpoint_only_costs_its_epochs(toy, tmp_path, monkeypatch):
    interrupted(monkeypatch, toy, after=2, checkpoint=(path := tmp_path / "state"))
    path.write_bytes(path.read_bytes()[:-50])
    assert_same(fit(toy, checkpoint=path)[0], fit(toy)[0])


@needs_gpu
@pytest.mark.parametrize("architecture", ["stn", "csn", "joint-head"])
def test_a_gpu_learns_as_the_cpu_does(toy, architecture):
    recipe = MLP.model_copy(update={"dropout": 0.0})  # each device draws other masks
    on_cpu, on_gpu = (fit(toy, architecture, recipe, device=d)[0].loss for d in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.1) and on_gpu < 0.6 * np.log(2)


@needs_gpu
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_moves_between_devices(pictures, first, second, tmp_path, monkeypatch):
    options = {"recipe": CONVNET, "checkpoint": tmp_path / "state"}
    interrupted(monkeypatch, pictures, after=1, device=first, **options)
    best = fit(pictures, device=second, **options)[0]
    assert np.isfinite(best.loss)
    assert {weight.device.type for weight in best.weights.values()} == {"cpu"}


def test_other_number_types_train_alike(toy):
    expected = fit(toy)[0]
    toy.inputs, toy.labels = toy.inputs.astype(np.float64), toy.labels.astype(np.int32)
    assert_same(fit(toy)[0], expected)


def test_what_cannot_be_trained_is_named(toy, pictures):
    with pytest.raises(ValueError, match=r"\(n, features\).*\(200, 3, 12, 12\)"):
        fit(pictures)
    with pytest.raises(ValueError, match=r"height, width\).*\(200, 6\)"):
        fit(toy, recipe=CONVNET)
    with pytest.raises(ValueError, match="two or more tasks"):
        make_network("csn", [2], toy.inputs, MLP)
    with pytest.raises(ValueError, match="no preset"):
        Recipe(preset=["mlp"])
    with pytest.raises(ValueError, match="roles must be from 0 to 1"):
        fit(toy, roles=[2])
    toy.labels[toy.split.validation, 1] = -1
    with pytest.raises(ValueError, match="no validation label for task 1"):
        fit(toy)
    toy.labels = toy.labels[:-1]
    with pytest.raises(ValueError, match=r"labels must have shape \(200, tasks\)"):
        fit(toy)


def test_only_training_is_in_half_precision(toy, monkeypatch):
    network = make_network("stn", toy.n_classes, toy.inputs, MLP, train_rows=toy.split.train)
    seen = set()
    network.heads[0].register_forward_hook(lambda head, _, y: seen.add((head.training, y.dtype)))
    monkeypatch.setattr(_training, "mixed_precision", lambda _: torch.autocast("cpu"))
    train(network, toy.inputs, toy.labels, toy.split, Recipe(width=32, epochs=1))
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}


@pytest.mark.parametrize("architecture", ["stn", "joint-head"])
def test_a_weighted_validation_row_counts_as_so_many_copies(toy, architecture):
    counts = np.random.default_rng(0).integers(0, 4, len(toy.split.validation))
    weighted = fit(toy, architecture, validation_weights=counts.astype(float))
    network = make_network(architecture, toy.n_classes, toy.inputs, MLP, train_rows=toy.split.train)
    split = toy.split._replace(validation=toy.split.validation.repeat(counts))
    for role, copied in train(network, toy.inputs, toy.labels, split, MLP).items():
        assert weighted[role].epoch == copied.epoch
        assert weighted[role].loss == pytest.approx(copied.loss, rel=1e-5)
