CREATE FUNCTION tddne_info() RETURNS TABLE (name text, value text)
	AS 'MODULE_PATHNAME' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 8;
COMMENT ON FUNCTION tddne_info IS
	'the version, and the instructions, threads, memory and GPUs that tddne uses';

