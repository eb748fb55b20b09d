# A real IMAP server for the email tests, which start their own copy of it.
if [ ! -x /usr/lib/dovecot/imap ]; then
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq \
        --no-install-recommends dovecot-imapd
fi
