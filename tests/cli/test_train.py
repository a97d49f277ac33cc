from rows import row


def test_the_recipe_sets_the_scorer_and_flags_override_it(cli, jsonl, tmp_path):
    recipe = f"policy: none\ndata: {jsonl([row()])}\noutput: out\n"
    (tmp_path / "bare.yaml").write_text(recipe)
    (tmp_path / "r.yaml").write_text("extends: bare.yaml\nscorer: {reward: protocol, judge: rules}")
    for arguments, message in [
        (["bare.yaml"], "chosen on purpose"),
        (["r.yaml"], "protocol reward needs `dimensions`"),
        (["r.yaml", "--reward", "additive"], "which the rules judge needs"),
        (["r.yaml", "--judge", "nobody"], "unknown judge"),
        (["r.yaml", "--set", "scorer.jugde=x"], "no option 'jugde'"),
    ]:
        run = cli("train", *arguments)
        assert run.returncode == 2
        assert message in run.stderr
