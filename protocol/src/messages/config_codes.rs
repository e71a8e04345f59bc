//! The small enumerations of the configuration APIs.

codes! {
    /// What a set of settings belongs to.
    ResourceType {
        TOPIC = 2,
        BROKER = 4,
        BROKER_LOGGER = 8,
        CLIENT_METRICS = 16,
        GROUP = 32,
    }

    /// Where a value comes from. The first three are set at run time.
    ConfigSource {
        TOPIC = 1,
        BROKER = 2,
        CLUSTER = 3,
        STATIC = 4,
        DEFAULT = 5,
    }

    ConfigType {
        BOOLEAN = 1,
        STRING = 2,
        INT = 3,
        LONG = 5,
        DOUBLE = 6,
        LIST = 7,
        PASSWORD = 9,
    }

    ConfigOperation {
        SET = 0,
        DELETE = 1,
        APPEND = 2,
        SUBTRACT = 3,
    }
}
