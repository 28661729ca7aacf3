from synapse.core.redaction import Redactor, secrets_in


def test_secrets_are_told_from_settings_that_only_sound_like_them():
    secret = {"GITHUB_TOKEN": "ghp_abcdefghijklmnop", "DB_PASSWORD": "s3cretpw"}
    harmless = {
        "POSTGRES_PASSWORD": "postgres",
        "SSH_KEY": "/home/user/.ssh/id_ed25519",
        "TOKENIZERS_PARALLELISM": "false",
        "MONKEY": "a-very-long-banana",
    }
    assert secrets_in(secret | harmless) == secret


def test_a_secret_inside_a_longer_one_leaves_no_remainder():
    redact = Redactor({"A": "abcdefgh", "B": "abcdefgh-1234", "PLACEHOLDER": "none"}.items())
    assert redact({"x": ["abcdefgh-1234 none"]}) == {"x": ["[REDACTED:B] none"]}
