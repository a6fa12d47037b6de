//! Serves what `benches/servers/install` has fetched, on loopback, as npm's registry would.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};
use tiny_http::{Request, Response, Server};

/// Returns the address. The server lasts as long as the benchmark.
pub fn start(installed: &Path) -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    let pages = pages(installed, &address);
    std::thread::spawn(move || {
        server
            .incoming_requests()
            .for_each(|request| serve(request, &pages))
    });
    address
}

pub fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs_err::read(file).unwrap()).unwrap()
}

/// Each package's description and archives, by their paths.
fn pages(installed: &Path, address: &str) -> HashMap<String, Vec<u8>> {
    let archives = read_json(&installed.join("archives.json"));
    let (mut pages, mut descriptions) = (HashMap::new(), json!({}));
    for package in read_json(&installed.join("packages.json"))
        .as_array()
        .unwrap()
    {
        let [name, version, location] =
            ["name", "version", "location"].map(|key| package[key].as_str().unwrap());
        let mut all = archives.as_array().unwrap().iter();
        let archive = all.find(|it| it["id"] == package["pkgid"]).unwrap();
        let file = archive["filename"].as_str().unwrap();
        let bytes = fs_err::read(installed.join("archives").join(file)).unwrap();
        pages.insert(format!("/-/{file}"), bytes);

        let mut manifest = read_json(&installed.join(location).join("package.json"));
        manifest["dist"] =
            json!({ "tarball": format!("{address}/-/{file}"), "integrity": archive["integrity"] });
        descriptions[name]["name"] = json!(name);
        descriptions[name]["dist-tags"]["latest"] = json!(version);
        descriptions[name]["versions"][version] = manifest;
    }
    for (name, description) in descriptions.as_object().unwrap() {
        let path = format!("/{}", name.replace('/', "%2f"));
        pages.insert(path, description.to_string().into_bytes());
    }
    pages
}

fn serve(request: Request, pages: &HashMap<String, Vec<u8>>) {
    let response = match pages.get(request.url()) {
        Some(bytes) => Response::from_data(bytes.as_slice()),
        None => Response::from_data("{}").with_status_code(404),
    };
    crate::git_server::respond_at_once(request, response);
}
