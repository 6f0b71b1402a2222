-- The majority aggregate.

CREATE FUNCTION bitcode_majority_add(internal, bitcode) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_majority_add(internal, bitcode) IS 'aggregate transition function';

CREATE FUNCTION bitcode_majority_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_majority_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION bitcode_majority_serialize(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'bitcode_majority_copy' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_majority_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION bitcode_majority_deserialize(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'bitcode_majority_copy' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_majority_deserialize(bytea, internal) IS 'aggregate deserial function';

CREATE FUNCTION bitcode_majority_final(internal) RETURNS bitcode
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_majority_final(internal) IS 'aggregate final function';

-- SSPACE is the size of the state for 128 bits.
CREATE AGGREGATE bitcode_majority(code bitcode) (
	STYPE = internal,
	SSPACE = 1176,
	SFUNC = bitcode_majority_add,
	COMBINEFUNC = bitcode_majority_combine,
	SERIALFUNC = bitcode_majority_serialize,
	DESERIALFUNC = bitcode_majority_deserialize,
	FINALFUNC = bitcode_majority_final,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE bitcode_majority(bitcode) IS 'the code with the least total Hamming distance to a group';
