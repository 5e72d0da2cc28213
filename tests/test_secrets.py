"""Credentials are masked by their kind, in whole texts and in streams. Every key here is made up."""

import random
import string

import pytest

from comind_pg.secrets import MASK, StreamMasker, masked, secrets_in

HEX = "9f8e7d6c" + "5b4a3921" * 3
MIXED = "q7Rw2Zp" + "X4mK9vT" * 3
UUID = "3f2b8c1e-7a4d-4e9b-8c21-" + "5d6e7f8a9b0c"
COMMIT = "4be1c07d" * 5
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{MIXED}\n{MIXED}\n-----END RSA PRIVATE" + " KEY-----"

CREDENTIALS = [
    ("aws_secret_access_key = ", "abcdEFGH/+" * 4, "\n"),
    ("aws configure set aws_secret_access_key ", "abcdEFGH/+" * 4, "\n"),
    ('{"SecretAccessKey": "', "abcdEFGH/+" * 4, '"}'),
    ("use ", "sk-ant-api03-" + "aB_-" * 10, " now"),
    ("密钥是", "sk-" + MIXED, "。谢谢"),
    ("a\\n", "ghp_" + MIXED, "."),
    ("id ", "AKIA" + "Q7" * 8, ", and"),
    ("jwt ", f"eyJ{MIXED}.eyJ{MIXED * 9}.{MIXED}", ". Next"),
    ("Here:\n", PEM, "\nDone"),
    ("DEPLOY_TOKEN=", HEX, "\nPORT=80"),
    ("设置 DEPLOY_TOKEN=", HEX, "然后重启"),
    ("export STRIPE_KEY='", MIXED, "'"),
    ("HEROKU_API_KEY=", UUID, ""),
    ("SECRET_KEY_BASE: ", HEX * 8, "\n"),
    ('SECRET_KEY = "', "x#4(k!2v@" + "9z&q8w$r7t5y1u3i0op6", '"'),
    ("JWT_SECRET=", "my-own-signing-words-2031", "\n"),
    ('{"webhookSecret": "', MIXED, '", "n": 1}'),
    ("  credentials: ", MIXED + "==", "\n"),
    ("X-Api-Key: ", HEX, "\r\n"),
    ("https://example.com/a?page=2&access_token=", MIXED, "&limit=5"),
    ("My API key is ", HEX, "."),
    ("Authorization: Basic ", "YW5uOm" + "h1bnRlcjI=", "\nHost: a"),
    ('{"Authorization": "Token ', HEX, '"}'),
    ("Authorization: ", MIXED, " is sent"),
    ("curl -H 'Proxy-Authorization: Digest ", f'username="ann", response="{HEX}"', "' localhost"),
    ("send Bearer ", MIXED, " with it"),
    ("postgres://ann:", "swordfish", "@db/app"),
    ("redis://:", "hunter22", "@db"),
    ("host=db password=", "swordfish", " port=1"),
    ("Server=db;Pwd=", "Tr0ub4dor&3", ";Database=app"),
    ("DB_PASS=", "swordfish", "\n"),
    ("DB_PASSWORD='", "two words", "'"),
    ("  password: ", "swordfish", "\n"),
    ('{\\"password\\": \\"', "swordfish", '\\"}'),
    ('{"password": "', "it's \\\" 密码", '"}'),
    ("**Password:** ", "hunter22", " (change it)"),
    ("My password is ", "hunter22", ", I think"),
    ("my password for the portal is ", "Tr0ub4dor&3", ". Log in"),
    ("my password for the portal is ", "swordfish", "."),
    ("The password to the shared drive is ", "correct-horse-battery", " now"),
    ("update the password to '", "x", "'."),
    ("Change the password of my account to “", "blue whale", "”"),
    ("set my new password to ", "Summer2031!", " please"),
]
ORDINARY = [
    "The password is wrong.",
    "My password is incorrect.",
    "My password is expired, and my password for the portal is too short.",
    "The password is case-sensitive. Use a password to protect it.",
    "password: str",
    "f(password=password)",
    "f(password=args.word, passwd=hashed_password)",
    "password=$PASS",
    "password=get()",
    'word = input("Password: ") or input("Again")',
    "password=changeme PASSWORD=xxxx password='<your password>' password=${DB_PASSWORD}",
    "postgresql://user:password@localhost postgresql://user:pass@localhost:5432/db amqp://a:${SECRET}@b",
    "sk-learn-pipeline-examples and sk-learn-v2-tutorial-2024",
    "sk-xxxxxxxxxxxxxxxxxxxxxxxx ghp_your_personal_access_token",
    "primary_key=id, max_tokens=4096, key=lambda row: row.created_at",
    "API_KEY=your-api-key-here token = os.environ['DEPLOY_TOKEN_2031']",
    "key: customerBillingAddress token_url=https://example.com/oauth2/v4/a1b2c3d4e5f6",
    f"commit {COMMIT}, cache_key={HEX}, key={COMMIT}",
    f'{{"id": "{UUID}", "key": "{UUID}", "key_id": "{HEX}", "nextPageToken": "{MIXED}"}}',
    "iban: DE89370400440532013000 key: GB29NWBK60161331926819",
    "Authorization: Bearer YOUR_ACCESS_TOKEN, or Authorization: Bearer <token>",
    "Authorization: Managers approve each purchase.",
    "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----",
    "The key is consistency. A boarding pass: window seat. Weekly pass: $20.50",
]


def streamed(pieces):
    masker = StreamMasker()
    return [*map(masker.feed, pieces), masker.flush()]


@pytest.mark.parametrize(("before", "secret", "after"), CREDENTIALS, ids=range(len(CREDENTIALS)))
def test_a_credential_is_masked_once(before, secret, after):
    text, safe = before + secret + after, before + MASK + after
    assert masked(text) == masked(safe) == "".join(streamed(text)) == safe
    assert (secrets_in(text), secrets_in(safe)) == ([secret], [])


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_what_only_resembles_a_credential_is_left_alone(text):
    assert masked(text) == "".join(streamed(text)) == text


@pytest.mark.parametrize("alphabet", [string.ascii_letters + string.digits + "_-", "0123456789abcdef"])
def test_random_keys_are_not_taken_for_words(alphabet):
    chance = random.Random(1)
    keys = ["".join(chance.choices(alphabet, k=32)) for _ in range(500)]
    assert secrets_in(" ".join(f"sk-{key}" for key in keys)) == [f"sk-{key}" for key in keys]
    assert secrets_in("\n".join(f"DEPLOY_TOKEN={key}" for key in keys)) == keys


def jumble(chance):
    """Credentials, their labels and bits of both, run together."""
    parts = [part for case in CREDENTIALS for part in case] + ORDINARY
    joints = [*" \n\"'`\\=:.,@[&中\x00", "\ud83c", "\udf89", MASK, "word " * 70]
    chosen = []
    for _ in range(chance.randint(1, 8)):
        part = chance.choice(parts)
        cut = chance.randint(0, len(part))
        chosen.append(chance.choice([part, part, part[:cut], part[cut:], chance.choice(joints)]))
    return "".join(chosen)


def test_a_stream_equals_the_whole_however_it_is_cut_and_masking_twice_changes_nothing():
    chance = random.Random(7)
    for _ in range(1500):
        text = jumble(chance)
        cuts = sorted(chance.choices(range(len(text) + 1), k=chance.choice([1, 5, len(text)])))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
        assert "".join(streamed(pieces)) == masked(text) == masked(masked(text)), pieces


def test_prose_streams_word_by_word_and_chinese_at_once():
    words = ["The ", "key ", "is ", "a ", "good ", "password ", "for ", "each ", "site.\n"]
    assert streamed(words) == [*words, ""]
    assert streamed(["Hel", "lo wor", "ld"]) == ["", "Hello ", "", "world"]
    assert streamed(["你好", "，世界", "sk-", MIXED, "。"]) == ["你好", "，世界", "", "", MASK + "。", ""]


def test_a_masker_starts_anew_after_a_flush():
    masker = StreamMasker()
    assert masker.feed("My password is ") + masker.flush() == "My password is "
    assert masker.feed("hunter22 ") == "hunter22 "


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "key="), ("", "sk-a-"), ("", "password=$"), ("", "x"), ('password="', "a b "), (PEM[:32], "abc\n")],
    ids=range(6),
)
def test_a_long_unfinished_value_streams_as_its_whole_text_is_masked(start, unit):
    assert "".join(streamed([start, *[unit] * 2000])) == masked(start + unit * 2000)
