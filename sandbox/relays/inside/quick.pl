# Begins a call as shim.py would, in a fifth of the time that Python takes to start. Whatever needs
# more than waiting for the exit status is left to shim.py. wire.py describes the messages.
# The gateway puts the values of $sendmsg, $path, $value, @forwarded and @python above this.

$^F = 1000;  # The sockets outlive `exec`.
my @spare;
do { open $spare[@spare], '+<', '/dev/null' } while fileno $spare[-1] <= 2;  # For closed streams.
close pop @spare;

my $call = 'c' . join "\0", readlink('/proc/self/cwd'), @ARGV;
my $variables = 'v' . join "\0", map { "$_=" . substr $ENV{$_}, 0, $value } keys %ENV;
my ($door, $back, $theirs, $started, %caught);
length($call . $variables) < 65536
    and socket $door, 1, 5, 0  # AF_UNIX, SOCK_SEQPACKET.
    and connect $door, pack 'S Z*', 1, $path
    and socketpair $back, $theirs, 1, 5, 0
    or exec @python, '', @ARGV;
my $piece = pack 'P Q', $call, length $call;
my $rights = pack 'Q i6', 32, 1, 1, 0, 1, 2, fileno $theirs;  # SOL_SOCKET, SCM_RIGHTS.
my $message = pack 'Q2 P Q P Q2', 0, 0, $piece, 1, $rights, length $rights, 0;
syscall $sendmsg, fileno $door, $message, 0x4000;  # MSG_NOSIGNAL.
close $theirs;
send $door, $variables, 0x4000;

my $watched = '';
vec($watched, fileno $_, 1) = 1 for $door, $back;
while (1) {
    next if select(my $ready = $watched, undef, undef, undef) < 1;
    my $from = vec($ready, fileno $door, 1) ? $door : $back;
    recv $from, my $packet, 3, 2;  # MSG_PEEK.
    if ($from == $back) {
        last if length $packet;
        vec($watched, fileno $back, 1) = 0;
    } elsif ($packet eq 'r') {
        recv $door, $packet, 1, 0;
        $started = 1;
        for my $each (@forwarded) {
            my ($name, $number) = @$each;
            next if $SIG{$name} eq 'IGNORE';
            $SIG{$name} = sub { $caught{$number} = $name; send $door, 's' . chr $number, 0x4000 };
        }
    } elsif ($packet =~ /\Ax(.)\z/s) {
        my $status = ord $1;
        if (my $name = { %caught, 13 => 'PIPE' }->{ $status - 128 }) {
            $SIG{$name} = 'DEFAULT';
            kill $name, $$;
        }
        exit $status;
    } else {
        last;
    }
}
exec @python, join(' ', fileno $door, fileno $back, $started || 0), @ARGV;
