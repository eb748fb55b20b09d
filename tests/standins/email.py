"""A mail provider made of real parts: Dovecot holds the inbox, and aiosmtpd takes what is sent."""

import asyncio
import grp
import imaplib
import itertools
import os
import pwd
import shutil
import ssl
import tempfile
import time
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from tests.ports import free_port
from tests.support import program, until

BOT, PASSWORD, AUTHSERV = "bot@gate.example", "mail-password-for-tests", "mx.gate.example"
DOVECOT = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
ssl = required
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
auth_failure_delay = 0
mail_location = maildir:{root}/mail/box
mail_fsync = never
first_valid_uid = 1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {starttls}
  }}
  inet_listener imaps {{
    port = {tls}
  }}
}}
"""
_numbers = itertools.count(1)


def passed(domain):
    return (
        f"{AUTHSERV}; dkim=pass header.i=@{domain} header.s=s1 header.b=a/B+1;"
        f" spf=pass (mx: domain of a@{domain} designates 192.0.2.1) smtp.mailfrom=a@{domain};"
        f" dmarc=pass (p=REJECT sp=REJECT dis=NONE) header.from={domain}"
    )


def letter(sender, text, *, answers=None, **headers):
    """A mail as the provider stores it. A header given as None is left out."""
    mail = EmailMessage(policy.SMTP.clone(max_line_length=900))
    usual = {
        "Authentication_Results": passed(sender.rpartition("@")[2].lower()),
        "From": sender,
        "To": BOT,
        "Message_ID": f"<{next(_numbers)}@people.example>",
    }
    if answers:
        usual |= {"In_Reply_To": answers["Message-ID"], "Subject": answers["Subject"]}
    for name, value in (usual | headers).items():
        if value is not None:
            mail[name.replace("_", "-")] = str(value)
    mail.set_content(text)
    return mail


class EmailStandIn:
    platform = "email"

    def __init__(self):
        self.sent = []  # What the bot has sent, with `recipients` from the envelope.
        self.refusal = None  # The SMTP answer to every recipient.
        self._dovecot, self._listeners = None, []
        self._program = program("dovecot")

    async def start(self):
        # Dovecot drops root, and could not enter pytest's own folder.
        self.root = Path(tempfile.mkdtemp(prefix="gatehouse-mail-"))
        self.root.chmod(0o755)
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.root / "ca.pem")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.root / "server.pem")
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate.configure_cert(tls)
        self.smtp_ports = {
            "starttls": await self._serve(None, tls_context=tls, require_starttls=True),
            "tls": await self._serve(tls, auth_require_tls=False),
            "none": await self._serve(None, auth_require_tls=False),
        }
        account = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        (self.root / "mail").mkdir()
        os.chown(self.root / "mail", account.pw_uid, account.pw_gid)
        self.imap_ports = {"tls": free_port(), "starttls": free_port()}
        names = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name}
        config = DOVECOT.format(root=self.root, password=PASSWORD, **names, **self.imap_ports)
        (self.root / "dovecot.conf").write_text(config)
        await self.start_dovecot()

    async def start_dovecot(self):
        starts = self._log.count("starting up")
        self._dovecot = await asyncio.create_subprocess_exec(
            self._program, "-F", "-c", self.root / "dovecot.conf", env={"PATH": os.defpath}
        )
        await until(lambda: self._log.count("starting up") > starts, lambda: self._log)

    async def stop_dovecot(self):
        if self._dovecot and self._dovecot.returncode is None:
            self._dovecot.terminate()
            await self._dovecot.wait()

    async def stop(self):
        for listener in self._listeners:
            listener.close()
        await self.stop_dovecot()
        shutil.rmtree(self.root, ignore_errors=True)

    def settings(self):
        return {
            "address": BOT,
            "password": PASSWORD,
            "authserv_id": AUTHSERV,
            "imap_host": "127.0.0.1",
            "imap_port": self.imap_ports["tls"],
            "smtp_host": "127.0.0.1",
            "smtp_port": self.smtp_ports["starttls"],
            "ca_file": str(self.root / "ca.pem"),
            "poll_interval": 0.3,
        }

    def user(self, number):
        return f"person{number}@people.example"

    @property
    def connections(self):
        return self._log.count(f"Login: user=<{BOT}>")

    async def deliver(self, *mails, age=0):
        def append(client):
            for mail in mails:
                assert client.append("INBOX", None, time.time() - age, bytes(mail))[0] == "OK"

        await self._as_provider(append)

    async def say(self, user, text, **more):
        await self.deliver(mail := letter(user, text, **more))
        return mail

    async def unread(self):
        return len((await self._as_provider(lambda c: c.search(None, "UNSEEN")))[1][0].split())

    async def sees(self, user, text):
        return await until(
            lambda: next((m for m in self.to(user) if text in m.get_body().get_content()), None),
            lambda: f"{text!r} is not in {[m.get_body().get_content() for m in self.sent]}",
        )

    def to(self, user):
        return [mail for mail in self.sent if mail.recipients == [user]]

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=policy.default)
        mail.recipients = envelope.rcpt_tos
        self.sent.append(mail)
        return "250 OK"

    @property
    def _log(self):
        return (self.root / "log").read_text() if (self.root / "log").exists() else ""

    async def _as_provider(self, action):
        def act():
            tls = ssl.create_default_context(cafile=self.root / "ca.pem")
            with imaplib.IMAP4_SSL("127.0.0.1", self.imap_ports["tls"], ssl_context=tls) as client:
                client.login("provider", PASSWORD)  # Every name has the same mailbox.
                client.select()
                return action(client)

        return await asyncio.to_thread(act)

    async def _serve(self, tls, **options):
        def check(server, session, envelope, mechanism, login):
            return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

        def protocol():
            return SMTP(self, hostname="localhost", authenticator=check, **options)

        listener = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, ssl=tls)
        self._listeners.append(listener)
        return listener.sockets[0].getsockname()[1]
