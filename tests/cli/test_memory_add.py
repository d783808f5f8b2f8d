import pytest


@pytest.fixture
async def documents(rig):
    await rig.worker(rig.agent(memory=True))
    for folder in ("a", "b"):
        (rig.folder / folder).mkdir()
        (rig.folder / folder / "README.md").write_text(f"About {folder}.")

    async def stored():
        return sorted((memory.source, memory.text) for memory in await rig.client.memory.list("refunds"))

    return stored


@pytest.mark.slow
async def test_files_with_one_name_are_both_kept_and_each_replaces_itself_from_any_folder(rig, documents):
    for folder in ("a", "b"):
        (await rig.stewardry("memory", "add", "refunds", f"{folder}/README.md", cwd=rig.folder)).ok()
    (rig.folder / "b" / "README.md").write_text("More about b.")

    again = await rig.stewardry("memory", "add", "refunds", "README.md", "../a/README.md", cwd=rig.folder / "b")

    assert again.ok().out.count("in place of the earlier one") == 2
    assert await documents() == [("README.md", "About a."), ("b/README.md", "More about b.")]


async def test_a_document_that_has_only_a_name_is_replaced_by_the_first_file_of_that_name(rig, documents):
    await rig.client.memory.add("refunds", "As the release stored it.", source="README.md")

    for file in (rig.folder / "a" / "README.md", rig.folder / "b" / "README.md"):
        await rig.client.memory.add("refunds", file.read_text(), source=file.name, file=file)

    assert await documents() == [("README.md", "About a."), ("b/README.md", "About b.")]


async def test_forget_refuses_a_name_that_is_one_documents_and_here_also_anothers_file(rig, documents):
    for file in (rig.folder / "a" / "README.md", rig.folder / "b" / "README.md"):
        await rig.client.memory.add("refunds", file.read_text(), source=file.name, file=file)

    ran = await rig.stewardry("memory", "forget", "refunds", "--source", "README.md", cwd=rig.folder / "b")

    assert (ran.status, "was added as b/README.md" in ran.err, len(await documents())) == (2, True, 2)
