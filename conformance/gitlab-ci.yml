# A job for .gitlab-ci.yml. Its image needs `otolith` beside what the tests need.
semantic-conventions:
  script:
    - otolith check --format junit --output conventions.xml -- pytest
  artifacts:
    when: always
    reports:
      junit: conventions.xml
