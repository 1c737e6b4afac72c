from manual import ROOT, assert_shows, blocks, follow, needs_a_peer, shell


def test_the_commands_for_peers(tmp_path):
    assert follow("README.md", tmp_path, needs_a_peer) >= 3


def test_the_demo_catches_and_explains_the_same_kernel(tmp_path):
    recipe = shell(f"make -C {ROOT} --dry-run demo", tmp_path).stdout
    assert "python examples/fused_rms_norm.py" in recipe
    demo = shell(f"python {ROOT}/examples/fused_rms_norm.py", tmp_path)
    assert demo.returncode == 0, demo.stdout
    [cause] = [
        x for x in blocks("README.md", "console")[0][1].splitlines() if x.startswith("Cause")
    ]
    assert_shows(demo.stdout, cause)


def test_the_page_on_models(tmp_path):
    assert follow("docs/guides/models.md", tmp_path) == 2


def test_the_page_on_verifying(tmp_path):
    assert follow("docs/guides/verify.md", tmp_path) == 3


def test_the_page_on_ci(tmp_path):
    assert follow("docs/guides/ci.md", tmp_path) == 10
