import gridstan as gs


def test_repr_shows_prior_above_posterior():
    lines = repr(gs.fit_exact(gs.beta_binomial(2, 10, alpha=3, beta=8))).splitlines()
    assert lines[1].split()[:4] == ["alpha", "beta", "mean", "sd"]
    assert lines[2].split()[:5] == ["theta,", "prior", "3", "8", "0.2727"]
    assert lines[3].split()[:5] == ["theta,", "posterior", "5", "16", "0.2381"]


def test_repr_shows_shared_prior_of_groups_once():
    text = repr(gs.fit_exact(gs.gamma_poisson([2, 8], shape=3, rate=1, groups=["a", "b"])))
    assert text.count("prior") == 1
    assert "lambda[b], posterior" in text
