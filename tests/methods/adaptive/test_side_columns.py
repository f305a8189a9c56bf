"""What holds for every method that reads a side column, and for any method that is given one."""

import itertools

import numpy as np
import polars as pl
import pytest

import scorefuse as sf
from scorefuse.methods import PerAccess, UserNorm
from tests.methods.adaptive.tables import by_access, by_device, by_quality, by_user, fitted, scores_only

ROLES = {"user": "user", "quality": ["q", "device"], "access": "access"}
OWN_ROLE = {name: role for role in ROLES for name in sf.methods.names() if role in name}


def everything(size, seed=0):
    """Accesses whose samples are shifted by their user and their device."""
    columns, labels = by_access(size, seed)
    rng, user = np.random.default_rng(seed), columns["access"] % 5
    device = rng.integers(2, size=len(labels))
    columns |= {name: columns[name] + user + 3 * device for name in "ab"}
    return columns | {
        "user": user,
        "device": np.array(["old", "new"])[device],
        "q": rng.random(len(labels)),
    }, labels


def fitted_with(method, table, roles, **options):
    columns, labels = table
    wanted = ["a", "b", *np.hstack([ROLES[role] for role in roles]).tolist()]
    return fitted(
        method, ({name: columns[name] for name in wanted}, labels), **{r: ROLES[r] for r in roles}, **options
    )


@pytest.mark.parametrize("method", OWN_ROLE)
def test_a_method_without_its_column_refuses(method):
    with pytest.raises(sf.InputError, match=f"{method} needs the {OWN_ROLE[method]} column"):
        fitted(method, scores_only(by_user(100, 0)))


def test_conciliation_refuses_a_category_for_a_quality():
    with pytest.raises(sf.InputError, match="a quality column of numbers"):
        fitted_with("quality-conciliation", everything(300), ["quality"])


@pytest.mark.parametrize(
    "method", ["lda", "mean", "or", "cascade", *sorted(OWN_ROLE.keys() - {"quality-conciliation"})]
)
def test_all_three_columns_at_once(method, tmp_path):
    model = fitted_with(method, everything(300), ROLES)
    columns, _ = everything(30, seed=1)
    assert all(repr(name) in " ".join(model.notes) for name in ("user", "q", "device", "access"))
    assert len(set(zip(columns["access"], model.score(columns), strict=True))) == 30
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(sf.load(tmp_path / "model.json").score(columns), model.score(columns))


def test_auto_uses_them_too():
    model = fitted_with("auto", everything(1500), ROLES)
    assert ["lowered" in note for note in model.notes[:4]] == [True, True, False, True]
    assert "a model on their statistics" in model.notes[2]


def test_a_rule_is_still_certified():
    model = fitted("rule", by_user(3000, 0), user="user", require="tpr>=0.9")
    assert model.certificate is not None and "for_user(a) >= " in str(model)


SPOILERS = {
    "constant": lambda c: c | {"a": np.full(len(c["a"]), 7.0)},
    "all constant": lambda c: c | dict.fromkeys("ab", np.zeros(len(c["a"]))),
    "duplicate": lambda c: c | {"a": c["b"]},
    "yes or no": lambda c: c | {name: 1.0 * (c[name] > 4) for name in "ab"},
    "units": lambda c: c | {"a": c["a"] * 1e-6, "b": (c["b"] * 1e6).astype(np.float32), "q": c["q"] * 1e9},
    "infinite": lambda c: (
        c | {"a": np.where(c["a"] > 6, np.inf, c["a"]), "q": np.where(c["q"] > 0.5, -np.inf, c["q"])}
    ),
    "gaps": lambda c: c | {"a": np.full(len(c["a"]), np.nan), "b": np.where(c["q"] > 0.7, np.nan, c["b"])},
    "one value": lambda c: c | dict.fromkeys(("user", "q", "device"), np.ones(len(c["a"]))),
    "no value": lambda c: (
        c | {name: pl.Series([None] * len(c["a"]), dtype=pl.String) for name in ("user", "q", "device")}
    ),
    "all different": lambda c: (
        c | dict.fromkeys(("user", "device", "access"), np.char.add("n", np.arange(len(c["a"])).astype(str)))
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_awkward_tables_give_finite_scores(spoiler):
    methods = [*OWN_ROLE.items(), ("cascade", "user"), (UserNorm(shrinkage=0), "user")]
    methods += [(sf.methods.UserQda(shrinkage=0), "user"), (PerAccess(pool="matching"), "access")]
    for size, (method, role) in itertools.product((2, 25), methods):
        columns, labels = everything(size)
        columns = SPOILERS[spoiler](columns)
        if method == "quality-conciliation":  # which takes only numbers of 0 or more
            columns |= {"device": everything(size)[0]["q"], "q": np.abs(np.asarray(columns["q"], float))}
        model = fitted_with(method, (columns, labels), [role])
        assert np.isfinite(model.run(columns, ("score", "llr"))).all(), (method, size)


@pytest.mark.parametrize(
    ("method", "make", "roles"),
    [
        ("user-norm", by_user, {"user": "user"}),
        ("user-qda", by_user, {"user": "user"}),
        ("quality-norm", by_quality, {"quality": ["qa", "qb"]}),
        ("quality-logistic", by_device, {"quality": "device"}),
        ("per-access", by_access, {"access": "access"}),
    ],
)
def test_units_and_threads_do_not_matter(method, make, roles):
    columns, labels = make(600, 0)
    rescaled = columns | {"a": 1e-6 * columns["a"], "b": 1e6 * columns["b"] + 1e7}
    model = fitted(method, (columns, labels), **roles)
    np.testing.assert_allclose(
        fitted(method, (rescaled, labels), **roles).score(rescaled), model.score(columns), atol=1e-4
    )
    assert sf.FusionClassifier(method, n_jobs=3, **roles).fit(columns, labels).model_ == model


def test_from_the_command_line(cli, tmp_path):
    columns, labels = by_access(100, 0)
    pl.DataFrame(columns | {"label": labels}).write_csv(tmp_path / "in.csv")
    options = [
        "--method",
        "per-access",
        "--option",
        "pool=median",
        "--option",
        "method=lda",
        "--access",
        "access",
    ]
    status, _, errors = cli("fit", tmp_path / "in.csv", "-o", tmp_path / "model.json", *options)
    assert status == 0, errors
    assert "median" in sf.load(tmp_path / "model.json").notes[0]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("per-access", {"method": "per-access"}, "cannot wrap"),
        ("per-access", {"method": "user-lda", "pool": "max"}, "needs pool='llr'"),
        ("user-norm", {"method": "nonesuch"}, "unknown method"),
        ("user-lda", {"shrinkage": -1}, "shrinkage must be"),
    ],
)
def test_bad_options_are_refused(method, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.methods.create(method, options)
