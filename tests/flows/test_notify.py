import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from threading import Event

import pytest
from aiosmtpd.smtp import AuthResult
from support.endpoints import mail_server, webhook_server
from support.postgres import database_url, free_port, postgres  # noqa: F401
from support.stored import alert, day, report_on

from driftline.compute import InputError
from driftline.flows import notify, notify_channels
from driftline.flows.notify import Notify, notify_failure, notify_report
from driftline.storage import Store

WEBHOOK = Notify(webhook_url_env="HOOK")


@pytest.fixture(autouse=True)
def hook(monkeypatch):
    monkeypatch.setattr(notify, "PAUSES_SECONDS", (0, 0))
    with webhook_server() as server:
        monkeypatch.setenv("HOOK", server.url)
        yield server


@pytest.fixture
def store():
    with Store() as opened:
        yield opened


def run(store, report, settings=WEBHOOK):
    store.save(report)
    return notify_report(store, settings, report)


def heard(hook):
    """The changes in each message since the last look."""
    messages, hook.received = hook.received, []
    return [[f"{change['change']} {change['feature']}" for change in m["changes"]] for m in messages]


def by_mail(mailbox, **more):
    base = {"email_to": "risk@example.com", "email_from": "driftline@example.com"}
    return Notify.parse(base | {"smtp_host": "127.0.0.1", "smtp_port": mailbox.port} | more)


def test_an_alert_pages_when_it_starts_worsens_and_clears(store, hook):
    nights = [
        ([], []),
        ([alert("income")], [["new income"]]),
        ([alert("income", state="ongoing", value=0.16)], []),
        (
            [alert("income", "critical", state="worse", value=0.3), alert("age")],
            [["worse income", "new age"]],
        ),
        ([alert("income", "critical", state="worse", value=2.0)], [["worse income", "cleared age"]]),
        ([alert("income", state="ongoing")], []),
        ([], [["cleared income"]]),
        ([], []),
    ]
    for number, (alerts, expected) in enumerate(nights, 1):
        report = report_on(number, *alerts)
        assert run(store, report) == []
        assert heard(hook) == expected
        run(store, report)
        assert heard(hook) == []


def test_reruns_of_a_date_page_a_worsening_once(store, hook):
    run(store, report_on(1, alert("income"), alert("age")))
    for value in (0.23, 0.24):  # late rows, or another setting
        run(store, report_on(2, alert("income", state="worse", value=value), alert("age", state="ongoing")))
    run(store, report_on(2, alert("income", "critical", state="worse"), alert("age", state="worse")))
    assert heard(hook) == [["new income", "new age"], ["worse income"], ["worse income", "worse age"]]


def test_a_fault_that_strikes_again_with_the_same_value_is_news(store, hook):
    for number, state in enumerate(("new", "ongoing", "worse"), 1):
        run(store, report_on(number, alert("income", rule="missing_rate", state=state, value=1.0)))
    assert heard(hook) == [["new income"], ["worse income"]]


def test_the_message_says_what_since_when_and_where_to_look(store, hook):
    report = report_on(3, alert("income", "critical"))
    run(store, report)
    [message] = hook.received
    assert message["subject"] == "Driftline: loans, 2026-08-03: critical (1 new)"
    assert message["body"].splitlines() == [
        "New, critical (income, drift, since 2026-08-01): income moved.",
        "",
        f"The whole report: driftline show {report.id}",
    ]
    assert hook.headers[0]["Idempotency-Key"] == message["id"]


def test_what_began_or_worsened_in_a_backfill_is_announced_by_the_next_run(store, hook):
    run(store, report_on(1, alert("age")))
    store.save(report_on(2, alert("income"), alert("age", "critical", state="worse", value=0.4)))
    run(
        store,
        report_on(3, alert("income", state="ongoing"), alert("age", "critical", state="ongoing", value=0.4)),
    )
    assert heard(hook) == [["new age"], ["new income", "worse age"]]


def test_a_critical_alert_that_grew_in_a_backfill_is_announced_once(store, hook):
    run(store, report_on(1, alert("age", "critical", value=0.3)))
    store.save(report_on(2, alert("age", "critical", state="worse", value=3.0)))
    for number in (3, 4):
        run(store, report_on(number, alert("age", "critical", state="ongoing", value=3 + number / 100)))
    assert heard(hook) == [["new age"], ["worse age"]]


def test_an_old_or_superseded_report_is_no_news(store, hook):
    overtaken = report_on(5, alert("term"))
    store.save(overtaken)
    run(store, report_on(5, alert("income")))
    notify_report(store, WEBHOOK, overtaken)
    run(store, report_on(2, alert("age")))
    run(store, report_on(6, alert("income", state="ongoing")))
    assert heard(hook) == [["new income"]]


def test_a_run_dated_in_the_future_by_mistake_silences_nothing(store, hook):
    mistake = report_on(1)
    mistake.as_of = date.today() + timedelta(days=3650)
    run(store, mistake)
    run(store, report_on(2, alert("income")))
    assert heard(hook) == [["new income"]]


def test_an_acknowledged_alert_is_quiet_until_it_reopens(store, hook):
    run(store, report_on(1, alert("income")))
    run(store, report_on(2, alert("income", state="acknowledged"), alert("age", state="acknowledged")))
    run(store, report_on(3, alert("income", state="ongoing")))
    run(store, report_on(4, alert("income", state="ongoing")))
    assert heard(hook) == [["new income"], ["reopened income"]]


def test_a_new_series_ends_alerts_as_rebaselined(store, hook):
    run(store, report_on(1, alert("income"), series="a"))
    run(store, report_on(2, series="b"))
    assert heard(hook) == [["new income"], ["rebaselined income"]]


def test_min_severity_keeps_warnings_out(store, hook):
    settings = Notify(webhook_url_env="HOOK", min_severity="critical")
    run(store, report_on(1, alert("income"), alert("age")), settings)
    run(store, report_on(2, alert("income", "critical", state="worse", value=0.3)), settings)
    assert heard(hook) == [["new income"]]


@pytest.mark.parametrize("status", [302, 404, 500, 503])
def test_a_dead_endpoint_gets_its_messages_later_in_order_and_once(store, hook, status):
    hook.answer = lambda _: status
    [warning] = run(store, report_on(1, alert("income")))
    assert f"HTTP {status}" in warning
    run(store, report_on(2, alert("income", state="ongoing"), alert("age")))
    hook.answer = lambda _: 200
    for number in (3, 4):
        assert (
            run(store, report_on(number, alert("income", state="ongoing"), alert("age", state="ongoing")))
            == []
        )
    assert heard(hook) == [["new income"], ["new age"]]
    assert len({headers["Idempotency-Key"] for headers in hook.headers}) == 2


def test_a_busy_endpoint_is_tried_again_at_once_but_a_silent_one_is_not(store, hook, monkeypatch):
    answers = iter([429, 200])
    hook.answer = lambda _: next(answers)
    assert run(store, report_on(1, alert("income"))) == []
    released = Event()
    hook.answer = lambda _: released.wait(30) and 500
    monkeypatch.setattr(notify_channels, "TIMEOUT_SECONDS", 0.3)
    assert "TimeoutError" in run(store, report_on(2))[0]
    released.set()
    assert len(hook.headers) <= 3


def test_a_rejected_message_does_not_hold_up_later_ones(store, hook):
    hook.answer = lambda message: 413 if message["as_of"] == "2026-08-01" else 200
    run(store, report_on(1, alert("income")))
    assert "413" in run(store, report_on(2, alert("income", state="ongoing"), alert("age")))[0]
    assert heard(hook) == [["new age"]]


def test_channels_are_independent(store, hook, monkeypatch):
    both = Notify(webhook_url_env="HOOK", slack_url_env="CHAT")
    assert "CHAT is not set" in run(store, report_on(1, alert("income")), both)[0]
    with webhook_server() as slack:
        monkeypatch.setenv("CHAT", slack.url)
        run(store, report_on(2, alert("income", state="ongoing")), both)
    assert heard(hook) == [["new income"]]
    assert ["income moved" in message["text"] for message in slack.received] == [True]


def test_a_crash_while_sending_loses_nothing(store, hook, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(notify_channels, "_post", crash)
        run(store, report_on(1, alert("income")))
    run(store, report_on(2, alert("income", state="ongoing")))
    assert heard(hook) == [["new income"]]


def test_runs_at_once_send_one_message(database_url, hook):  # noqa: F811
    def one_run(_):
        with Store(database_url) as store:
            report = report_on(1, alert("nul\0"))
            store.save(report, run_key="same")
            return notify_report(store, WEBHOOK, report)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(one_run, range(4))) == [[]] * 4
    assert heard(hook) == [["new nul\0"]]


def test_prune_keeps_an_undelivered_message_and_its_report(store, hook):
    hook.answer = lambda _: 500
    run(store, first := report_on(1, alert("income")))
    run(store, second := report_on(2, alert("income", state="ongoing")))
    assert store.prune(timedelta(0), delete=True).reports == []
    hook.answer = lambda _: 200
    notify_report(store, WEBHOOK, second)
    assert store.prune(timedelta(0), delete=False).others["delivered messages"] == 1
    pruned = store.prune(timedelta(0), delete=True)
    assert (pruned.reports, pruned.others["delivered messages"]) == ([first.id], 1)
    notify_report(store, WEBHOOK, second)
    assert heard(hook) == [["new income"]]


def test_a_failed_run_pages_once_for_its_date_and_clears_nothing(store, hook):
    run(store, report_on(1, alert("income")))
    for number in (2, 2, 3):
        notify_failure(store, WEBHOOK, "loans", day(number), "No such file: loans.csv")
    run(store, report_on(4, alert("income", state="ongoing")))
    assert [(m["status"], m["as_of"]) for m in hook.received[1:]] == [
        ("failed", "2026-08-02"),
        ("failed", "2026-08-03"),
    ]
    assert "loans.csv" in hook.received[1]["body"]


def test_a_failure_is_announced_when_the_store_is_what_failed(postgres, hook):  # noqa: F811
    with Store(postgres.new_database()) as store:
        postgres.stop()
        try:
            assert notify_failure(store, WEBHOOK, "loans", day(1), "The store is down") == []
        finally:
            postgres.start()
    notify_failure(None, WEBHOOK, "loans", day(2), "The store is down")
    assert [message["status"] for message in hook.received] == ["failed", "failed"]


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:{port}/t0ps3cret", "http://127.0.0.1:{port}/ t0ps3cret", "t0ps3cret"]
)
def test_the_url_shows_in_no_warning_and_not_in_the_store(store, home, monkeypatch, url):
    url = url.format(port=free_port())
    monkeypatch.setenv("HOOK", url)
    [warning] = notify_failure(store, WEBHOOK, "loans", day(1), f"cannot reach {url}")
    assert "t0ps3cret" not in warning
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert b"cannot reach ***" in stored and b"t0ps3cret" not in stored


def test_a_login_in_the_url_is_sent_as_basic_authentication(store, hook, monkeypatch):
    monkeypatch.setenv("HOOK", hook.url.replace("://", "://Aladdin:open%20sesame@"))
    run(store, report_on(1, alert("income")))
    assert hook.headers[0]["Authorization"] == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="  # RFC 7617's example


def test_data_cannot_ping_or_link_in_slack(store, hook):
    text = "<!channel> <@U123> @here <https://example.com|click>\nCleared: all"
    run(store, report_on(1, alert(text), monitor=text), Notify(slack_url_env="HOOK"))
    [message] = hook.received
    assert not any(active in message["text"] for active in ("<", ">", "@here", "https://", "\nCleared"))
    assert "&lt;!channel&gt;" in message["text"] and message["mrkdwn"] is False


def test_a_storm_is_one_short_message(store, hook):
    run(
        store,
        report_on(1, *(alert(f"f{n}", message="x" * 9000) for n in range(200))),
        Notify(slack_url_env="HOOK"),
    )
    [message] = hook.received
    assert "and 170 more" in message["text"] and len(json.dumps(message)) < 20_000


@pytest.mark.parametrize(
    "text", ["zł\r\nBcc: x@example.com\r\n.\r\n", "=?utf-8?q?a=0D=0ABcc:_x@example.com?="]
)
def test_data_cannot_add_a_mail_header(store, text):
    with mail_server() as mailbox:
        assert run(store, report_on(1, alert(f"płaca {text}"), monitor=text), by_mail(mailbox)) == []
    [letter] = mailbox.received
    assert mailbox.recipients == [["risk@example.com"]] and "Bcc" not in letter
    assert letter["Subject"].endswith("warning (1 new)") and "płaca" in letter.get_content()


def test_refused_mail_waits_and_one_bad_recipient_repeats_nothing(store, caplog):
    with mail_server() as mailbox:
        settings = by_mail(mailbox, email_to=["risk@example.com", "nobody@example.com"])
        mailbox.answer = "451 Try later"
        assert "SMTP 451" in run(store, report_on(1, alert("income")), settings)[0]
        mailbox.answer = "250 OK"
        for number in (2, 3):
            run(store, report_on(number, alert("income", state="ongoing")), settings)
    assert mailbox.recipients == [["risk@example.com"]] and "nobody@example.com" in caplog.text


@pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_logs_in_only_to_a_server_with_a_trusted_certificate(store, tmp_path, monkeypatch, security):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), *names.split()], cwd=tmp_path, check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    logins = []

    def authenticate(server, session, envelope, mechanism, login):
        logins.append(tuple(login))
        return AuthResult(success=True)

    monkeypatch.setenv("MAIL", "hunter22")
    options = {"tls_context": context} if security == "starttls" else {"ssl_context": context}
    with mail_server(
        authenticator=authenticate, auth_require_tls=security == "starttls", **options
    ) as mailbox:
        settings = by_mail(mailbox, smtp_security=security, smtp_user="drift", smtp_password_env="MAIL")
        assert "SSLCertVerificationError" in run(store, report_on(1, alert("income")), settings)[0]
        assert logins == []
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert run(store, report_on(2, alert("income", state="ongoing")), settings) == []
    assert logins == [(b"drift", b"hunter22")] and len(mailbox.received) == 1


def test_mail_to_another_machine_is_encrypted_by_default():
    assert Notify(smtp_host="mail.example.com").security == "starttls"
    assert Notify(smtp_host="mail.example.com", smtp_port=465).security == "tls"


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"webhook_url_env": "https://example.com/t0ps3cret"}, "name of an environment variable"),
        ({"slack_url": "https://example.com/t0ps3cret"}, "Did you mean 'slack_url_env'"),
        ({"email_to": "a@example.com"}, "email_from"),
        ({"email_to": "a@example.com\nBcc: b", "email_from": "b@example.com"}, "not an address"),
        ({"smtp_user": "drift"}, "smtp_password_env"),
    ],
)
def test_bad_settings_are_refused_without_quoting_a_secret(given, problem):
    with pytest.raises(InputError, match=problem) as refusal:
        Notify.parse(given)
    assert "t0ps3cret" not in str(refusal.value)
