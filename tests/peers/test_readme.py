from manual import follow, needs_a_peer


def test_the_commands_for_peers(tmp_path):
    assert follow("README.md", tmp_path, needs_a_peer) >= 2
