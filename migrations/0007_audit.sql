-- What the keeper writes, as the database's owner. Workers only read these.

-- One row for each blob that is gone on purpose, with the version of its event in the stream of erasures.
CREATE TABLE erased (
    id bytea PRIMARY KEY,
    erasure bigint NOT NULL
);
CREATE INDEX erased_latest ON erased (erasure);

CREATE TABLE instance (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Names in the journal are hashed with this, so the journal alone says nothing of anyone.
    journal_key text NOT NULL,
    -- A copy of the latest checkpoint, for pull requests to carry. Nothing trusts it.
    checkpoint text NOT NULL DEFAULT '',
    checkpoint_size bigint NOT NULL DEFAULT 0
);
INSERT INTO instance (journal_key) VALUES (gen_random_uuid()::text || gen_random_uuid()::text);
