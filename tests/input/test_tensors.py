import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cknn

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "float8_e4m3fn"])
@pytest.mark.parametrize("container", [lambda t: t, list, lambda t: torch.nn.Parameter(t.T).T])
def test_tensors_count_as_their_values(rng, dtype, container):
    X = torch.tensor(rng.random((40, 3)), requires_grad=True).to(getattr(torch, dtype))
    plain, y = X.detach().double().numpy(), X[:, 0]
    model = cknn.KNeighborsRegressor().fit(container(X), y, row_weight=y.float() + 1)
    expected = cknn.KNeighborsRegressor().fit(
        plain, plain[:, 0], row_weight=np.float32(plain[:, 0]) + 1
    )
    assert_array_equal(model.kneighbors(container(X)), expected.kneighbors(plain))
    assert model.score(container(X), list(y), y) == expected.score(plain, *[plain[:, 0]] * 2)


def test_every_argument_takes_tensors():
    X = torch.tensor([[0.0, 0], [1, 2], [5, 2**60]], requires_grad=True).bfloat16()
    y, w = torch.tensor([0, 1, 1]), torch.ones(2, requires_grad=True)
    model = cknn.RadiusNeighborsClassifier(metric_params={"w": w}, p=1)
    model.partial_fit(X.double(), y, classes=y).partial_fit(X, y).remove(torch.tensor([1]))
    found = model.radius_neighbors(X[:2], 3 * w, False, mask=torch.arange(6) > 0)
    assert [numbers.tolist() for numbers in found] == [[3, 4], [4, 3]]
    assert list(cknn.knn(X, X, y, 1)) == [0, 1, 1]
    model = cknn.NearestNeighbors(
        n_neighbors=1, metric="mahalanobis", metric_params={"VI": w.diag()}
    )
    assert model.fit(X).kneighbors(X)[1].ravel().tolist() == [0, 1, 2]
    chooser = cknn.KNeighborsClassifierCV(ks=[1], cv=2, scoring="f1")
    twice = torch.cat([X, X]), torch.cat([y, y])
    assert chooser.fit(*twice, row_weight=w.repeat(3)).best_score_ > 0


def test_a_model_keeps_its_own_copy():
    X = torch.tensor([[0.0], [1.0]])
    model = cknn.NearestNeighbors(n_neighbors=1).fit(X)
    X += 10
    assert model.kneighbors([[1]])[0].tolist() == [[0]]


@pytest.mark.parametrize(
    ("tensor", "cure"),
    [(torch.ones(3, 2, device="meta"), r"tensor\.cpu\(\)"), (torch.eye(3).to_sparse(), "to_dense")],
)
def test_a_tensor_that_cannot_be_read_says_what_to_do(tensor, cure):
    with pytest.raises(ValueError, match=cure):
        cknn.NearestNeighbors().fit(tensor)
