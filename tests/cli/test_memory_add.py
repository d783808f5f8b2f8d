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
@pytest.mark.release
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


async def test_a_folder_is_added_as_python_adds_each_of_its_documents(rig, documents):
    fees = rig.folder / "a" / "FEES.CSV"
    fees.write_bytes("Land;Gebühr\r\nÖsterreich;1,50 €\r\n".encode("utf-8-sig"))
    (rig.folder / "a" / "stock.xlsx").write_bytes(b"PK\3\4")
    (passage,) = await rig.client.memory.add_file("refunds", fees)

    ran = await rig.stewardry("memory", "add", "refunds", "a", cwd=rig.folder)

    assert ran.ok().out == "FEES.CSV: 1 passage, in place of the earlier one\nREADME.md: 1 passage\n"
    assert "Skipped a/stock.xlsx: is a spreadsheet" in ran.err
    assert passage.text == "| Land | Gebühr |\n| Österreich | 1,50 € |"
    assert await documents() == [("FEES.CSV", passage.text), ("README.md", "About a.")]


async def test_files_that_cannot_be_read_are_all_named_and_nothing_changes(rig, documents):
    await rig.client.memory.add("refunds", "The earlier terms.", source="terms.pdf")
    (rig.folder / "terms.pdf").write_bytes(b"%PDF-1.7\n")

    ran = await rig.stewardry("memory", "add", "refunds", "a/README.md", "terms.pdf", "gone.csv", cwd=rig.folder)

    assert (ran.status, "terms.pdf: is damaged" in ran.err, "gone.csv: cannot be read" in ran.err) == (2, True, True)
    assert await documents() == [("terms.pdf", "The earlier terms.")]
