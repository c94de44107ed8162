//! Access tokens by OAuth2's client credentials grant, kept until shortly before they expire.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::header;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded;

use super::config::OAuth2;
use super::{Connections, basic};
use crate::net::{Body, BodyReader};

const RENEW_EARLY: Duration = Duration::from_secs(10);
const MAX_LIFETIME: Duration = Duration::from_hours(24);
const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Tokens {
    connections: Connections,
    /// Held while a token is fetched, so that the targets of a job ask only once.
    current: Mutex<Option<Token>>,
}

struct Token {
    authorization: String,
    renew_at: Instant,
    /// The secret that it was got with.
    secret: String,
}

#[derive(Deserialize)]
struct Reply {
    access_token: String,
    /// Some servers send the number as a string.
    #[serde(default)]
    expires_in: serde_json::Value,
}

impl Tokens {
    pub async fn authorization(&self, config: &OAuth2) -> Result<String> {
        let (secret, mut current) = (config.client_secret.reveal()?, self.current.lock().await);
        if let Some(token) =
            current.as_ref().filter(|token| token.secret == secret && Instant::now() < token.renew_at)
        {
            return Ok(token.authorization.clone());
        }
        // Servers differ in where they want the client's credentials, so both places are tried.
        let reply = match self.ask(config, &secret, true).await {
            Ok(reply) => reply,
            Err(_) => self.ask(config, &secret, false).await?,
        };
        let lifetime =
            reply.expires_in.to_string().trim_matches('"').parse().map_or(MAX_LIFETIME, Duration::from_secs);
        let renew_at = Instant::now() + lifetime.min(MAX_LIFETIME).saturating_sub(RENEW_EARLY);
        let token = Token { authorization: format!("Bearer {}", reply.access_token), renew_at, secret };
        Ok(current.insert(token).authorization.clone())
    }

    async fn ask(&self, config: &OAuth2, secret: &str, in_header: bool) -> Result<Reply> {
        let mut request = http::Request::post(config.token_url.uri())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut pairs: Vec<_> =
            config.form.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        if in_header {
            let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request =
                request.header(header::AUTHORIZATION, basic(&encoded(&config.client_id), &encoded(secret)));
        } else {
            pairs.extend([("client_id", config.client_id.as_str()), ("client_secret", secret)]);
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let response =
            self.connections.send(&config.transport, request.body(Body::new(vec![form.into()]))?).await;
        let (head, body) = response.with_context(|| config.token_url.to_string())?.into_parts();
        ensure!(
            head.status.is_success(),
            "{} answered {}; check `client_id` and the secret",
            config.token_url,
            head.status
        );
        let content = BodyReader::new(body).content(&head.headers, MAX_REPLY_BYTES).await?;
        serde_json::from_slice(&content)
            .ok()
            .with_context(|| format!("{} gave no `access_token` in JSON", config.token_url))
    }
}
