//! This process and the machine that it runs on.

use std::process::Command;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

const WANTED_OPEN_FILES: u64 = 1 << 16;

pub(crate) fn hostname() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}

/// Returns a name that tells this process from others on any machine.
pub(crate) fn unique_name() -> String {
    format!("{}-{}", hostname(), std::process::id())
}

/// Returns the login name of the user who runs this process.
pub(crate) fn local_user() -> String {
    // Containers and cron often set neither variable.
    let name = std::env::var("USER")
        .or_else(|_| std::env::var("LOGNAME"))
        .ok()
        .or_else(user_from_id)
        .unwrap_or_default();

    match name.trim() {
        "" => "root".to_owned(),
        name => name.to_owned(),
    }
}

fn user_from_id() -> Option<String> {
    let output = Command::new("id").arg("-un").output().ok()?;
    String::from_utf8(output.stdout).ok()
}

/// Resolves on Ctrl-C or SIGTERM. Signals count from this call, not from the first poll.
pub(crate) fn interruption() -> impl Future<Output = ()> {
    let interrupt = next_signal(SignalKind::interrupt());
    let terminate = next_signal(SignalKind::terminate());

    async {
        tokio::select! {
            () = interrupt => {}
            () = terminate => {}
        }
    }
}

/// Resolves on the first such signal after this call. From then on, it no longer ends the process.
pub(crate) fn next_signal(kind: SignalKind) -> impl Future<Output = ()> {
    let signals = signal(kind);
    async {
        match signals {
            Ok(mut signals) => signals.recv().await.unwrap_or_default(),
            Err(_) => std::future::pending().await,
        }
    }
}

/// Raises the soft limit on open files, as far as the hard limit allows.
///
/// An agent keeps a connection to each kubelet, and the usual soft limit is 1,024.
pub(crate) fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let allowed = limit.maximum.unwrap_or(u64::MAX).min(WANTED_OPEN_FILES);
    limit.current = limit.current.map(|current| current.max(allowed));
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Returns the cryptography that all TLS connections use.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere with only a C compiler"
)]
pub(crate) fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
