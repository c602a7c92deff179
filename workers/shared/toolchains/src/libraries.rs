//! Native libraries and programs that CI runners have or install, and their packages on conda-forge.

pub struct Library {
    /// Its conda-forge package, and its key in the policy's `[tools]`.
    pub name: &'static str,
    /// Debian and Alpine packages that provide it.
    pub system_packages: &'static [&'static str],
    /// A pattern for a dependency in a manifest or lock file that is compiled against it or loads it.
    pub dependent: Option<&'static str>,
    /// Shell text that succeeds if the host has it.
    pub host_check: &'static str,
}

pub const LIBRARIES: &[Library] = &[
    Library {
        name: "libpq",
        system_packages: &["libpq-dev", "postgresql-dev"],
        dependent: Some(r#"(^|["' ])(psycopg2?|pg|pq-sys)(\[c\])?(["'=<>~ ]|$)"#),
        host_check: r#"test -f "$(pg_config --includedir)/libpq-fe.h""#,
    },
    Library {
        name: "mysql-devel",
        system_packages: &["default-libmysqlclient-dev", "libmysqlclient-dev", "libmariadb-dev"],
        dependent: Some(r#"(^|["' ])(mysqlclient|mysqlclient-sys)(["'=<>~ ]|$)|gem ["']mysql2"#),
        host_check: "pkg-config --exists mysqlclient || pkg-config --exists libmariadb",
    },
    Library {
        name: "libcurl",
        system_packages: &["libcurl4-openssl-dev", "libcurl4-gnutls-dev", "curl-dev"],
        dependent: None,
        host_check: "curl-config --version",
    },
    Library {
        name: "openldap",
        system_packages: &["libldap2-dev", "libldap-dev", "libsasl2-dev"],
        dependent: Some(r#"(^|["' ])(python-ldap|django-auth-ldap)(["'=<>~ ]|$)"#),
        host_check: "test -f /usr/include/lber.h",
    },
    Library {
        name: "libvips",
        system_packages: &["libvips", "libvips42", "libvips-dev", "vips"],
        dependent: None,
        host_check: "ls /usr/lib*/libvips.so.* || ls /usr/lib/*/libvips.so.*",
    },
    Library {
        name: "libmagic",
        system_packages: &["libmagic1", "libmagic-dev"],
        dependent: Some(r#"(^|["' ])python-magic(["'=<>~ ]|$)"#),
        host_check: "ls /usr/lib*/libmagic.so.* || ls /usr/lib/*/libmagic.so.*",
    },
    Library {
        name: "gdal",
        system_packages: &["gdal-bin", "libgdal-dev"],
        dependent: None,
        host_check: "gdalinfo --version",
    },
    Library { name: "gettext", system_packages: &["gettext"], dependent: None, host_check: "msgfmt --version" },
    Library { name: "ffmpeg", system_packages: &["ffmpeg"], dependent: None, host_check: "ffmpeg -version" },
    Library {
        name: "imagemagick",
        system_packages: &["imagemagick"],
        dependent: None,
        host_check: "identify -version",
    },
    Library { name: "poppler", system_packages: &["poppler-utils"], dependent: None, host_check: "pdftotext -v" },
    Library { name: "graphviz", system_packages: &["graphviz"], dependent: None, host_check: "dot -V" },
    Library {
        name: "protobuf",
        system_packages: &["protobuf-compiler"],
        dependent: None,
        host_check: "protoc --version",
    },
];

pub fn find_library(name: &str) -> Option<&'static Library> {
    LIBRARIES.iter().find(|library| library.name == name)
}
