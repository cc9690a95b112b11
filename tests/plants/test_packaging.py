"""The bundled plants leave the name `plants` to the user."""


def test_a_users_folder_named_plants_is_theirs(tmp_path, python):
    (tmp_path / "plants").mkdir()
    (tmp_path / "plants/flotation.py").write_text("name = 'mine'")
    program = "import gpmpc, plants.flotation; print(plants.flotation.name, gpmpc.load_plant('flotation').name)"
    assert python(program) == "mine flotation cell\n"
