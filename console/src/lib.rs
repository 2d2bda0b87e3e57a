//! The web console: pages that show the fleet and its jobs, and that update themselves.
//!
//! It is a client of the coordinator like any other, so it can see and do only what its
//! [`Client`]'s credentials allow. Each module imports only from those below it in this table.
//!
//! | Module | Purpose |
//! |---|---|
//! | `server` | The routes, and the listener |
//! | `live` | The stream that keeps an open page up to date |
//! | `pages` | One file for each page. It builds the values for that page's template |
//! | `view` | Templates, and what several pages show: badges, bars, times and paging |
//! | `data` | What has been read from the coordinator, shared by all pages and tabs |
//! | `security` | Who may send a request, and from where |

mod data;
mod live;
mod pages;
mod security;
mod server;
mod view;

use std::io;
use std::sync::Arc;

use muster_client::Client;
use muster_messages::task::QueueScope;
use tokio::net::TcpListener;
use tokio_rustls::rustls::ServerConfig;
use url::Url;

/// How a console is served.
#[derive(Default)]
#[non_exhaustive]
pub struct Options {
    /// The certificate and the key for HTTPS. Without them, the console speaks plain HTTP.
    pub tls: Option<Arc<ServerConfig>>,
    /// The URL at which browsers reach the console, if that is not the address that it listens on.
    pub public_url: Option<Url>,
}

/// Serves the console until the future is dropped. It reads clusters through the agents of `scope`.
///
/// `announce` gets the first login URL, and a new one each time that one has been used.
pub async fn serve(
    client: Client,
    scope: QueueScope,
    listener: TcpListener,
    options: Options,
    announce: impl Fn(&Url) + Send + Sync + 'static,
) -> io::Result<()> {
    let data = data::Data::new(client, scope);
    server::serve(data, listener, options, Box::new(announce)).await
}
