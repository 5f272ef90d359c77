import pytest

from stream_app import UserError
from stream_app.streaming.kafka.secrets import secret


def test_a_file_gives_its_text_without_what_editors_add(monkeypatch, tmp_path):
    (tmp_path / "secret").write_bytes("\ufeff pässword \r\n".encode())
    monkeypatch.setenv("WORD_FILE", str(tmp_path / "secret"))
    assert secret("WORD") == " pässword "


@pytest.mark.parametrize(
    ("content", "value", "problem"),
    [(None, "", "No such file"), (b"\n", "", "empty"), (b"\xff", "", "UTF-8"), (b"hush", "hush", "both set")],
)
def test_a_mistake_shows_neither_the_secret_nor_its_path(monkeypatch, tmp_path, content, value, problem):
    if content:
        (tmp_path / "hush").write_bytes(content)
    monkeypatch.setenv("WORD", value)
    monkeypatch.setenv("WORD_FILE", str(tmp_path / "hush"))
    with pytest.raises(UserError, match=problem) as refusal:
        secret("WORD")
    assert "hush" not in str(refusal.value)
