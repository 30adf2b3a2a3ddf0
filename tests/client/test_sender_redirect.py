import pytest

from banditstream import EventSender


@pytest.mark.parametrize("status", [301, 302, 308])
def test_redirected_events_are_not_counted_as_sent(gateway, status):
    class SignInPage(gateway.RequestHandlerClass):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(status, headers={"Location": "/sign-in"})

        def refusal(self):
            return None

    gateway.RequestHandlerClass = SignInPage
    with EventSender(gateway.url) as sender:
        sender.click("req-1")
    assert sender.sent == 0
    assert sender.dropped == {"the gateway's address redirects; give the final one": 1}
