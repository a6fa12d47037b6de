//! Package registries of the test's own, for the real npm and uv.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};

use super::{World, link, run, setting, text, write, write_all};

pub struct NpmRegistry {
    url: String,
    scratch: PathBuf,
    /// By the path of the request.
    served: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    server: Arc<tiny_http::Server>,
}

impl NpmRegistry {
    /// Gives the machine npm, and names the registry in the user's `.npmrc`.
    pub fn start(world: &World) -> Self {
        for tool in ["node", "npm", "npx"] {
            if !world.root.join("bin").join(tool).exists() {
                World::lend(&world.root, tool);
            }
        }
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let registry = Self {
            url: format!("http://{}", server.server_addr()),
            scratch: world.root.join("npm-registry"),
            served: Arc::default(),
            server: server.clone(),
        };
        write(world.home.join(".npmrc"), registry.settings());
        let served = registry.served.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let path = request.url().replace("%2f", "/");
                let body = served.lock().unwrap().get(&path).cloned();
                let status = if body.is_some() { 200 } else { 404 };
                let reply = tiny_http::Response::from_data(body.unwrap_or_default());
                // npm may have gone already.
                let _ = request.respond(reply.with_status_code(status));
            }
        });
        registry
    }

    pub fn settings(&self) -> String {
        format!("registry={}\n", self.url)
    }

    /// Publishes `NAME@VERSION` as the latest, with `manifest` as the rest of its `package.json`.
    pub fn publish(&self, release: &str, mut manifest: Value, files: &[(&str, &str)]) {
        let (name, version) = release.rsplit_once('@').unwrap();
        (manifest["name"], manifest["version"]) = (name.into(), version.into());
        let dir = self.scratch.join(release);
        write(dir.join("package/package.json"), manifest.to_string());
        write_all(&dir.join("package"), files);
        let mut tar = std::process::Command::new("tar");
        run(tar.args(["czf", "a.tgz", "package"]).current_dir(&dir)).ok();
        let archive = fs_err::read(dir.join("a.tgz")).unwrap();
        let path = format!("/{name}/-/{version}.tgz");
        let integrity = format!(
            "sha512-{}",
            BASE64_STANDARD.encode(Sha512::digest(&archive))
        );
        manifest["dist"] =
            json!({ "tarball": format!("{}{path}", self.url), "integrity": integrity });

        let mut served = self.served.lock().unwrap();
        let known = served.get(&format!("/{name}"));
        let mut all = known.map_or(json!({ "name": name }), |it| {
            serde_json::from_slice(it).unwrap()
        });
        all["versions"][version] = manifest;
        all["dist-tags"]["latest"] = version.into();
        served.insert(format!("/{name}"), all.to_string().into());
        served.insert(path, archive);
    }

    pub fn integrity(&self, name: &str, version: &str) -> Value {
        let served = self.served.lock().unwrap();
        let all: Value = serde_json::from_slice(&served[&format!("/{name}")]).unwrap();
        all["versions"][version]["dist"]["integrity"].clone()
    }

    /// From now on it has nothing.
    pub fn clear(&self) {
        self.served.lock().unwrap().clear();
    }
}

impl Drop for NpmRegistry {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// A folder in the form of PyPI's simple index.
pub struct PythonIndex(PathBuf);

impl PythonIndex {
    /// Gives the machine uv and Python, and names the index in the user's settings.
    pub fn start(world: &mut World) -> Self {
        let tools = PathBuf::from(setting("ASP_TEST_HARNESSES").unwrap()).join("uv/bin");
        for name in ["uv", "uvx"] {
            link(tools.join(name), world.root.join("bin").join(name));
        }
        if !world.root.join("bin/python3").exists() {
            link("/usr/bin/python3", world.root.join("bin/python3"));
        }
        World::lend(&world.root, "realpath");
        let index = Self(world.root.join("index"));
        world.set("UV_DEFAULT_INDEX", &format!("file://{}", text(&index.0)));
        world.set("UV_PYTHON_DOWNLOADS", "never");
        index
    }

    /// Publishes a wheel of `NAME==VERSION`, whose program calls `main` of its module. Returns its hash.
    pub fn publish(&self, release: &str, needs: &[&str], files: &[(&str, &str)]) -> String {
        let (name, version) = release.split_once("==").unwrap();
        let (dir, info) = (self.0.join(name), format!("{name}-{version}.dist-info"));
        let staging = dir.join(version);
        let needs = String::from_iter(
            needs
                .iter()
                .map(|it| ["Requires-Dist: ", it, "\n"].concat()),
        );
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}");
        let about = [
            ("METADATA", metadata.as_str()),
            (
                "WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            (
                "entry_points.txt",
                &format!("[console_scripts]\n{name} = {name}:main\n"),
            ),
            ("RECORD", ""),
        ];
        write_all(&staging.join(&info), &about);
        write_all(&staging, files);
        let wheel = format!("{name}-{version}-py3-none-any.whl");
        let mut zip = std::process::Command::new("/usr/bin/python3");
        zip.args(["-m", "zipfile", "-c", &format!("../{wheel}"), &info]);
        run(zip
            .args(files.iter().map(|(path, _)| path))
            .current_dir(&staging))
        .ok();
        let hash = hex::encode(Sha256::digest(fs_err::read(dir.join(&wheel)).unwrap()));
        let page = dir.join("index.html");
        let known = fs_err::read_to_string(&page).unwrap_or_default();
        write(
            page,
            format!("{known}<a href=\"{wheel}#sha256={hash}\">{wheel}</a>\n"),
        );
        format!("sha256:{hash}")
    }
}
