# What the OpenAPI document says about the API as a whole. The plugin wants it
# attached to a proto file, so scripts/proto.sh puts one in place of ANY_FILE.
openapiOptions:
  file:
    - file: ANY_FILE
      option:
        info:
          title: Gaojian
          description: The system of record for a video platform's archives.
          version: v1
        securityDefinitions:
          security:
            bearer:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: The word Bearer, a space and the token.
        security:
          - securityRequirement:
              bearer: {}
