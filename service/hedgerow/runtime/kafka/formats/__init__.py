"""JSON, Avro and Protobuf, and the schema registry that says which of them a record is in."""
