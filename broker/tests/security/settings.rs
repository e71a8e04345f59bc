//! What stops the start, and what is never shown.

use std::fs;
use std::process::Command;

use spliceway_protocol::messages::*;

use crate::harness::security::{Authority, jaas, login};
use crate::harness::{Broker, Port, requests, run};
use crate::{connect, is_served, sasl};

/// Each row is a file, with `|` between its lines, and then what the refusal must say.
const REFUSED: &str = "
    ssl.keystore.type=JKS => ssl.keystore.type
    listener.name.ssl.ssl.truststore.type=PKCS12 => expected one of PEM
    ssl.keystore.password=hush => stores must be PEM
    listener.name.ssl.ssl.key.password=hush => cannot be honoured
    sasl.enabled.mechanisms=PLAIN,GSSAPI => sasl.enabled.mechanisms
    listener.name.ssl.sasl.enabled.mechanisms=OAUTHBEARER => SCRAM-SHA-512
    principal.builder.class=com.example.Builder => Java plugins
    listener.name.ssl.plain.sasl.server.callback.handler.class=a.B => cannot be honoured
    ssl.enabled.protocols=TLSv1.1 => ssl.enabled.protocols
    listeners=A://localhost:1 => has no protocol for A
    listeners=SSL://localhost:1,ssl://localhost:2 => has SSL twice
    listeners=CONTROLLER://localhost:1 => has none for clients
    listeners=SSL://localhost:1|listen=localhost:2 => either listen or listeners
    advertised.listeners=PLAINTEXT://0.0.0.0:1 => no wildcard
    advertised.listeners=SSL://localhost:1 => has SSL, and listeners not
    listener.name.typo.ssl.client.auth=required => is for a listener
    listener.name.plaintext.gssapi.sasl.jaas.config=hush => is for a listener
    listeners=SSL://localhost:1 => set ssl.keystore.location
    $TLS|ssl.keystore.location=$DIR/missing => cannot read $DIR/missing
    $TLS|ssl.keystore.location=$DIR/store.p12 => openssl pkcs12
    $TLS|ssl.keystore.location=$DIR/encrypted.pem => its key is encrypted
    $TLS|ssl.keystore.location=$CA => it holds no private key
    ssl.keystore.location=-----BEGIN PRIVATE KEY----- hush => expected names of files
    $TLS|ssl.keystore.key=hush => give only one
    $TLS|ssl.client.auth=required => needs ssl.truststore.location
    $TLS|ssl.cipher.suites=TLS_RSA_WITH_RC4_128_MD5 => has none of TLS_AES_256_GCM_SHA384
    $TLS|ssl.principal.mapping.rules=RULE:a/b => ssl.principal.mapping.rules
    listeners=SASL_PLAINTEXT://localhost:1|sasl.jaas.config=a.Krb5LoginModule required k=hush; => login module
    $TLS|$NODE => has no protocol for CONTROLLER
    $NODE|security.inter.broker.protocol=SSL => put CONTROLLER:SSL in
    $NODE|$MAP:SASL_PLAINTEXT|inter.broker.listener.name=SASL_SSL => put CONTROLLER:SASL_SSL in
    $NODE|$MAP:SASL_PLAINTEXT => need a username and a password
    $TLS|$NODE|$MAP:SSL|ssl.truststore.location=$CA => this one is User:CN=broker";

#[test]
fn what_cannot_be_honoured_stops_the_start_before_anything_is_written() {
    let (authority, dir, port) = (Authority::new(), tempfile::tempdir().unwrap(), Port::reserve());
    let keystore = authority.issue("/CN=broker");
    for conversion in ["pkcs12 -export -out store.p12", "pkey -aes256 -out encrypted.pem"] {
        let mut openssl = Command::new("openssl");
        openssl.current_dir(&dir).args(conversion.split(' ')).args(["-passout", "pass:hush"]);
        run(openssl.arg("-in").arg(&keystore));
    }
    let rows = REFUSED
        .replace(
            "$TLS",
            &format!("listeners=SSL://localhost:1|ssl.keystore.location={}", keystore.display()),
        )
        .replace("$NODE", &format!("node.id=1|cluster.listen={0}|voters=1@{0}", port.address()))
        .replace("$MAP", "listener.security.protocol.map=CONTROLLER")
        .replace("$CA", authority.file().to_str().unwrap())
        .replace("$DIR", dir.path().to_str().unwrap());
    let (file, data) = (dir.path().join("server.properties"), dir.path().join("data"));
    for (lines, expected) in rows.lines().filter_map(|row| row.split_once(" => ")) {
        fs::write(&file, lines.replace('|', "\n")).unwrap();
        let started = Broker::builder().data_dir(&data).arg("--config").arg(&file).try_start();
        let said = started.err().unwrap_or_else(|| panic!("it started with {lines}")).stderr;
        assert!(said.contains(expected) && !said.contains("hush"), "{lines}: {said}");
        assert!(!data.exists());
    }
}

#[test]
fn secrets_reach_neither_the_log_nor_describe_configs() {
    let authority = Authority::new();
    let pem = fs::read_to_string(authority.issue("/CN=broker")).unwrap();
    let (key, chain) = pem.split_at(pem.find("-----BEGIN CERT").unwrap());
    let jaas_key = "listener.name.sasl_ssl.plain.sasl.jaas.config";
    let mut broker = sasl::builder()
        .listeners(&["PLAINTEXT", "SASL_SSL"])
        .set("log.level", "trace")
        .set("ssl.keystore.key", key)
        .set("ssl.keystore.certificate.chain", chain)
        .set(jaas_key, jaas("user_bo=hush-listed"))
        .start();
    sasl::store_user(&broker, "al", "hush-stored");
    let how = |mechanism, user, password| spliceway_protocol::client::Security {
        tls: authority.client(None).tls,
        ..login(mechanism, user, password)
    };
    let address = broker.listener("SASL_SSL");
    for mechanism in sasl::MECHANISMS {
        for (user, password) in [("al", "hush-wrong"), ("bo", "hush\0"), ("hush-as-name", "x")] {
            assert!(!is_served(address, &how(mechanism, user, password)));
        }
    }
    assert!(is_served(address, &how("SCRAM-SHA-512", "al", "hush-stored")));
    let mut client = connect(address, &how("PLAIN", "bo", "hush-listed"));

    let (resource_type, resource_name) = (ResourceType::BROKER, "1".into());
    let resources =
        vec![DescribeConfigsResource { resource_type, resource_name, configuration_keys: None }];
    let request =
        DescribeConfigsRequest { resources, include_synonyms: true, ..Default::default() };
    let configs = client.ask(&request).results.remove(0).configs;
    for name in ["ssl.keystore.key", jaas_key] {
        let config = configs.iter().find(|config| config.name == name).unwrap();
        assert!(config.is_sensitive && config.source == ConfigSource::STATIC, "{config:?}");
    }
    let edits = [(jaas_key, ConfigOperation::SET, Some("hush-altered"))];
    let altered = client.ask(&requests::edit_configs(ResourceType::BROKER, "1", &edits));
    assert!(altered.responses[0].error_code.is_error());

    broker.terminate();
    let shown = format!("{configs:?}{altered:?}{}{}", broker.log(), broker.banner());
    assert!(shown.contains("the password of \"al\" is wrong"));
    assert!(!shown.contains("hush") && !shown.contains(key.lines().nth(2).unwrap()), "{shown}");
}
