import pytest

from stewardry.config.agent import AgentSettings
from stewardry.config.roles import near_miss
from stewardry.config.validation import read
from stewardry.errors import InvalidInput

MISSES = {
    "operator": ["opertor", "Operator", "operators", "oeprator", "operater", " operator", "0perator"],
    "admin": ["Admin", "ADMIN", "admins", "amdin", "admn", "administrator", "admin\u200b", "\u0430dmin"],
    "viewer": ["veiwer", "viewers", "Viewer", "iewer"],
    "requester": ["requestor", "Requester", "requesters", "reqester"],
}
HONEST = "finance customer reviewer moderator operations ops sysadmin hr-admin approver requisitioner a admin viewer"


def test_a_slip_in_a_built_in_role_is_a_near_miss_of_it():
    assert {meant: [role for role in roles if near_miss(role) == meant] for meant, roles in MISSES.items()} == MISSES


def test_an_honest_role_is_no_near_miss():
    assert list(filter(near_miss, HONEST.split())) == []


def test_a_policy_cannot_name_a_role_that_no_token_can_hold():
    agent = {"name": "a", "instructions": "Pay.", "model": "m", "policy": {"approval": {"escalate_to": "Admin"}}}

    with pytest.raises(InvalidInput, match=r"policy has the role 'Admin'.*did you mean admin"):
        read(AgentSettings, agent, "The agent")
