from gateway_acp import probe


def test_a_window_title_in_front_of_the_response_does_not_lose_it(tmp_path):
    agent = ["printf", r'banner\n\033]0;ready\007{"id": 1, "result": {}}\n']
    assert probe.first_response(agent, str(tmp_path), "{}") == {"id": 1, "result": {}}
