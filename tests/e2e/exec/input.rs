//! Mistakes that are refused before any host is contacted.

use crate::support::Muster;

#[test]
fn a_mistake_is_named_and_runs_nothing() {
    let user = Muster::new();
    std::fs::write(user.path("latin1.sh"), b"true\necho caf\xe9\n").unwrap();
    std::fs::write(user.path("no-bom.sh"), b"i\0d\0\n\0").unwrap();
    user.write("empty.sh", "\n");
    user.write("large.sh", &"true\n".repeat(30_000));

    for (arguments, cause) in [
        ("-- uptime", "no host is selected"),
        ("127.0.0.1 uptime", "put it after --"),
        ("127.0.0.1 ls -l", "put the command after --"),
        ("127.0.0.1 --max-output 0 -- id", "1KiB to 16MiB"),
        ("127.0.0.1 -- ''", "give a program"),
        ("127.0.0.1 -l a=b -- id", "only with --site"),
        ("127.0.0.1 127.0.0.1 -- id", "is also at 127.0.0.1"),
        ("127.0.0.1 --max-output 1GiB -- id", "at most 16MiB"),
        ("127.0.0.1 --script absent.sh", "absent.sh"),
        ("127.0.0.1 --script latin1.sh", "line 2: this is not UTF-8"),
        (
            "127.0.0.1 --script no-bom.sh",
            "UTF-16 without a byte order mark",
        ),
        ("127.0.0.1 --script empty.sh", "it is empty"),
        ("127.0.0.1 --script large.sh", "smaller than 128 KiB"),
    ] {
        user.run(&format!("exec {arguments}"))
            .exits(2)
            .stderr_has(cause);
    }
}
