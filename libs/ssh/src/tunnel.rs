//! A plain byte stream to a host's port, for a client that speaks its own protocol over it.

use tokio::io::{AsyncRead, AsyncWrite};

use crate::proxy_command::ProxyCommand;
use crate::transport::{self, Transport};
use crate::{Error, Login};

/// An open connection to the address and port of a [`Login`].
pub struct Tunnel {
    stream: Box<dyn Transport>,
    proxy: Option<ProxyCommand>,
    place: String,
}

impl Tunnel {
    /// A variable that is set for a tunnel's `ProxyCommand`. A command that would ask for another
    /// tunnel can tell from it that ssh_config has a loop.
    pub const VARIABLE: &str = "MUSTER_IN_TUNNEL";

    /// Connects by the login's route and within its allowed address ranges, without logging in.
    pub async fn open(login: &Login) -> Result<Self, Error> {
        let mut login = login.clone();
        if let Some(command) = &mut login.settings.proxy_command {
            *command = format!("env {}=1 {command}", Self::VARIABLE);
        }

        let (stream, proxy) = transport::open(&login).await?;
        Ok(Self {
            stream,
            proxy,
            place: login.host_and_port(),
        })
    }

    /// Returns the two directions, which can be used at the same time.
    pub fn split(&mut self) -> (impl AsyncRead + Unpin, impl AsyncWrite + Unpin) {
        tokio::io::split(&mut self.stream)
    }

    /// Returns the last error that the `ProxyCommand` has printed, if there is such a command.
    ///
    /// It explains a tunnel that has ended before the host sent anything.
    pub fn proxy_error(&self) -> impl Future<Output = Option<Error>> + use<> {
        let last_line = self.proxy.as_ref().map(ProxyCommand::last_error_line);
        let place = self.place.clone();
        async move {
            let said = last_line?.wait().await?;
            Some(Error::Proxy { place, said })
        }
    }
}
