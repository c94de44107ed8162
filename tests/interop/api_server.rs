//! A real kube-apiserver on its own etcd. There is no kubelet, so tests write each status.

use std::net::SocketAddr;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::kubernetes::kubeconfig;
use crate::support::otolith::Folder;
use crate::support::process::Process;
use crate::support::{eventually, peers, unused_address};

pub struct ApiServer {
    client: kube::Client,
    address: SocketAddr,
    _processes: [Process; 2],
    folder: Folder,
}

impl ApiServer {
    pub async fn start() -> Self {
        let (folder, [address, etcd_clients, etcd_peers]) =
            (Folder::new(), [(); 3].map(|()| unused_address()));
        let etcd = Process::spawn(peers::command("kubernetes", "etcd").args([
            format!("--data-dir={}", folder.path("etcd")),
            format!("--listen-client-urls=http://{etcd_clients}"),
            format!("--advertise-client-urls=http://{etcd_clients}"),
            format!("--listen-peer-urls=http://{etcd_peers}"),
            "--unsafe-no-fsync".to_owned(),
        ]));
        peers::wait_for_port(etcd_clients).await;

        let key = rcgen::KeyPair::generate().unwrap();
        let server = Process::spawn(
            peers::command("kubernetes", "kube-apiserver")
                .arg(format!("--etcd-servers=http://{etcd_clients}"))
                .arg(format!("--cert-dir={}", folder.path("certificates")))
                .arg(format!("--secure-port={}", address.port()))
                .arg(format!(
                    "--service-account-key-file={}",
                    folder.write("public.pem", key.public_key_pem())
                ))
                .arg(format!(
                    "--service-account-signing-key-file={}",
                    folder.write("private.pem", key.serialize_pem())
                ))
                .arg(format!(
                    "--token-auth-file={}",
                    folder.write("tokens", "admin,admin,1,system:masters\nnobody,nobody,2\n")
                ))
                .args([
                    "--bind-address=127.0.0.1",
                    "--advertise-address=127.0.0.1",
                    "--endpoint-reconciler-type=none",
                ])
                .args([
                    "--service-account-issuer=https://localhost",
                    "--service-cluster-ip-range=127.96.0.0/16",
                ])
                .args(["--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount"]),
        );

        _ = otolith::internal::crypto_provider().install_default();
        let config = Kubeconfig::from_yaml(&kubeconfig(&format!("https://{address}"), "admin")).unwrap();
        let config =
            kube::Config::from_custom_kubeconfig(config, &KubeConfigOptions::default()).await.unwrap();
        let this = Self { client: config.try_into().unwrap(), address, _processes: [server, etcd], folder };
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            eventually("the API server", async || this.try_call("GET", path, &Value::Null).await.ok()).await;
        }
        this
    }

    /// The path of a kubeconfig for `admin`, who may do anything, or for `nobody`.
    pub fn kubeconfig(&self, user: &str) -> String {
        self.folder.write(user, kubeconfig(&format!("https://{}", self.address), user))
    }

    /// A `PATCH` is a merge patch.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        serde_json::from_str(&self.try_call(method, path, &body).await.unwrap()).unwrap()
    }

    async fn try_call(&self, method: &str, path: &str, body: &Value) -> kube::Result<String> {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", media_type);
        self.client.request_text(request.body(body).unwrap()).await
    }
}
