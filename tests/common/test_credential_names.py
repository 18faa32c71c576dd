"""The proof and the masks tell by one rule which names may hold a credential."""

import pytest

from squadron_gen.common.credentials import credentials_in, may_name_a_credential

SETTINGS = """MAX_TOKENS maxTokens MAX_OUTPUT_TOKENS MAX_NEW_TOKENS TOKENS_PER_MINUTE
    INPUT_TOKENS TOKEN_LIMIT TOKEN_BUDGET token_count ACCESS_TOKEN_TTL TOKEN_TYPE
    ACCESS_TOKEN_EXPIRE_MINUTES PASSWORD_MIN_LENGTH WEBHOOK_TIMEOUT API_KEY_HEADER_NAME
    SECRET_SCANNING_ENABLED SECRETARY_EMAIL PASSWORDLESS_LOGIN"""
CREDENTIALS = """API_TOKENS GITHUB_TOKENS MAX_TOKEN MAX_BOT_TOKEN MAX_API_KEY_PROD
    TOKEN_PROD RATE_LIMIT_TOKEN MAX_TOKENS_API_KEY_PROD SLACK_WEBHOOK_URL DB_PWD"""


@pytest.mark.parametrize("name", [*SETTINGS.split(), *CREDENTIALS.split()])
def test_both_agree(name):
    is_credential = name in CREDENTIALS.split()
    assert may_name_a_credential(name) == is_credential
    assert bool(credentials_in({name: "f3a9c1d27b6e48059a1c"})) == is_credential
